#include "mcu/firmware.h"

#include <algorithm>
#include <utility>

#include "core/error.h"
#include "graph/print.h"
#include "graph/state.h"
#include "mcu/additions.h"
#include "mcu/bounds.h"
#include "mcu/device_graph.h"
#include "mcu/kernels/lowering.h"
#include "mcu/targets.h"

namespace dunnock::mcu {
namespace {

/// Gathers the layers, and the workload that they are to the schedule.
class Planner {
 public:
  Planner(Firmware& firmware, const Additions& additions)
      : firmware_(firmware),
        graph_(firmware.graph),
        additions_(additions),
        core_(core_for(firmware.target.name)) {
    firmware.tensor_of.assign(graph_.values.size(), -1);
    for (const ValueId input : given_inputs(graph_)) add_input(input);
    // State is read where it lasts, so the schedule has to find no room for it.
    for (const ValueId input : state_inputs(graph_))
      firmware.tensor_of[input] = add_tensor({.rows = 1, .row_bytes = 0, .is_input = true});
    for (const ValueId input : graph_.inputs) add_layers_after(input);
    const Uses uses(graph_);
    for (const Node& node : graph_.nodes) {
      add_node(node, uses);
      add_layers_after(node.output);
    }
    add_layers_after(Additions::kEnd);
    for (const ValueId output : graph_.outputs) tensor(output).is_output = true;
  }

  const Workload& workload() const { return workload_; }

  void build_kernels(const RowSchedule& schedule) {
    for (const Stage& stage : schedule.stages) {
      for (int task = stage.first_task; task < stage.end_task; ++task) {
        firmware_.layers[task].kernels = lowerings_[task].kernels(stage.band);
      }
    }
  }

 private:
  RowTensor& tensor(ValueId id) { return workload_.tensors[firmware_.tensor_of[id]]; }

  RowTensor rows_of(ValueId id) const {
    const int64_t rows = row_count(graph_[id].shape);
    return {rows, graph_[id].bytes() / rows};
  }

  int add_tensor(RowTensor tensor) {
    workload_.tensors.push_back(tensor);
    return static_cast<int>(workload_.tensors.size()) - 1;
  }
  int add_tensor(ValueId id) { return firmware_.tensor_of[id] = add_tensor(rows_of(id)); }

  /// To the schedule, the input has the output's rows from the start, and the task writes an empty
  /// tensor, which this returns.
  int take_place_of_input(const Node& node) {
    firmware_.tensor_of[node.output] = firmware_.tensor_of[node.inputs[0]];
    tensor(node.output) = rows_of(node.output);
    tensor(node.output).is_input = true;
    return add_tensor({1, 0});
  }

  void add_input(ValueId id) {
    const int index = add_tensor(id);
    if (!firmware_.target.input_by_rows) {
      tensor(id).is_input = true;
      return;
    }
    lowerings_.push_back(fixed_lowering({}, true, {}, {}));
    workload_.tasks.push_back({.output = index, .is_ordered = true, .price = lowerings_[0].price});
    firmware_.layers.push_back({graph_[id].name, "Input", id});
  }

  void add_node(const Node& node, const Uses& uses) {
    // The last node is a layer in any case, since a schedule needs one.
    if (is_view(graph_, node) && !(firmware_.layers.empty() && &node == &graph_.nodes.back())) {
      firmware_.tensor_of[node.output] = firmware_.tensor_of[node.inputs[0]];
      return;
    }
    const Site site{graph_, node, core_};
    if (!firmware_.target.input_by_rows && interleaves_planes(graph_, uses, node) &&
        node.inputs[0] != additions_.kept_input && !has_state(graph_)) {
      add_layer(layer_of(node), lower_in_place(site), take_place_of_input(node));
      return;
    }
    within(fmt::format("node '{}' ({})", node.name, operator_name(graph_, node)), [&] {
      const auto lower_op = [&](const auto& op) { return lower(op, site); };
      const auto own = additions_.lowerings.find(node.output);
      Lowering lowering =
          own == additions_.lowerings.end() ? std::visit(lower_op, node.op) : own->second;
      add_layer(layer_of(node), std::move(lowering), add_tensor(node.output));
    });
  }

  Layer layer_of(const Node& node) const {
    const bool is_float = node.is<Recurrent>()
                              ? !graph_[node.inputs[0]].is_quantized()
                              : !graph_[node.output].is_quantized() ||
                                    (node.is<Identity>() && !graph_[node.inputs[0]].is_quantized());
    return {node.name, describe(graph_, node), node.output, mac_count(graph_, node), is_float};
  }

  void add_layers_after(ValueId id) {
    for (auto [added, end] = additions_.layers.equal_range(id); added != end; ++added)
      add_layer(added->second.layer, added->second.lowering,
                add_tensor(added->second.layer.output));
  }

  void add_layer(Layer layer, Lowering lowering, int output) {
    Task task{.output = output, .is_divisible = lowering.is_divisible, .price = lowering.price};
    for (const auto& [value, rows] : lowering.reads) {
      if (graph_[value].is_constant()) continue;
      const bool has_same_rows = tensor(value).rows == row_count(graph_[value].shape);
      task.reads.push_back({firmware_.tensor_of[value], has_same_rows ? rows : std::nullopt});
    }
    workload_.tasks.push_back(std::move(task));
    layer.is_divisible = lowering.is_divisible;
    firmware_.layers.push_back(std::move(layer));
    lowerings_.push_back(std::move(lowering));
  }

  Firmware& firmware_;
  Graph& graph_;
  const Additions& additions_;
  const Core* core_;
  Workload workload_;
  std::vector<Lowering> lowerings_;
};

/// Lays out what lasts from `start` on, and returns the bytes that it takes from any start.
int64_t place_lasting(Firmware& firmware, int64_t start) {
  int64_t end = round_up(start, 4);
  const auto take = [&](int64_t bytes) { return std::exchange(end, end + round_up(bytes, 4)); };
  firmware.lasting_offsets.clear();
  for (const ValueId id : state_inputs(firmware.graph))
    firmware.lasting_offsets[id] = take(firmware.graph[id].bytes());
  for (const Layer& layer : firmware.layers) {
    for (const Kernel& kernel : layer.kernels) {
      if (kernel.lasting && !firmware.lasting_offsets.contains(kernel.lasting->owner))
        firmware.lasting_offsets[kernel.lasting->owner] = take(kernel.lasting->bytes);
    }
  }
  return firmware.lasting_offsets.empty() ? 0 : end - round_up(start, 4) + 3;
}

/// Takes firmware that has the smallest of the schedules.
const RowSchedule& schedule_within_budget(const Firmware& smallest,
                                          const std::vector<RowSchedule>& schedules) {
  const std::optional<int64_t> budget = smallest.target.ram_bytes;
  const int64_t least = smallest.ram_bytes();
  std::optional<int64_t> arena_bytes;
  if (budget) arena_bytes = *budget - (least - smallest.schedule.arena_bytes);
  const RowSchedule* schedule = choose_schedule(schedules, arena_bytes);
  if (schedule == nullptr) {
    const Layer& layer = smallest.layers[smallest.schedule.fullest_task];
    throw BudgetError(
        fmt::format("the model does not fit in {} bytes of RAM: it needs at least {}, at the layer "
                    "'{}' ({})",
                    budget.value(), least, layer.name, layer.operation),
        least);
  }
  if (schedule->arena_bytes > INT32_MAX / 2) {
    refuse("the model needs {} bytes of RAM, which is too much for firmware",
           schedule->arena_bytes);
  }
  return *schedule;
}

}  // namespace

Firmware plan_firmware(const Graph& model, const Target& target) {
  return plan_firmware(device_graph(model, target.input_by_rows), target, {});
}

Firmware plan_firmware(Graph graph, const Target& target, const Additions& additions) {
  Firmware firmware{target, std::move(graph)};
  firmware.learning_bytes = additions.static_bytes;
  Planner planner(firmware, additions);
  const std::vector<RowSchedule> schedules = row_schedules(planner.workload());

  // The stack that a kernel needs does not depend on its band.
  const RowSchedule& smallest = schedules.front();
  planner.build_kernels(smallest);
  firmware.stack_bytes = stack_bytes_of(firmware);
  firmware.lasting_bytes = place_lasting(firmware, smallest.arena_bytes);
  firmware.schedule = smallest;
  firmware.least_ram_bytes = firmware.ram_bytes();

  firmware.schedule = schedule_within_budget(firmware, schedules);
  planner.build_kernels(firmware.schedule);
  ensure(stack_bytes_of(firmware) == firmware.stack_bytes, "the band does not change the stack");
  place_lasting(firmware, firmware.schedule.arena_bytes);
  for (const ValueId id : state_inputs(firmware.graph))
    firmware.schedule.places[firmware.tensor_of[id]].offset = firmware.lasting_offsets[id];
  firmware.flash_bytes = flash_bytes_of(firmware);
  return firmware;
}

}  // namespace dunnock::mcu
