#include "mcu/firmware.h"

#include <algorithm>
#include <utility>

#include "core/error.h"
#include "core/files.h"
#include "graph/print.h"
#include "graph/state.h"
#include "mcu/additions.h"
#include "mcu/device_graph.h"
#include "mcu/kernels/lowering.h"

namespace dunnock::mcu {
namespace {

// Upper bounds, which the tests hold against builds by GCC at -O2 and -Os.
constexpr int64_t kStackBytes = 384;
constexpr int64_t kRunCodeBytes = 900;
constexpr int64_t kCallCodeBytes = 64;
/// With memcpy and memset.
constexpr int64_t kStateCodeBytes = 800;

/// Gathers the layers, and the workload that they are to the schedule.
class Planner {
 public:
  Planner(Firmware& firmware, const Additions& additions)
      : firmware_(firmware), graph_(firmware.graph), additions_(additions) {
    const Core* core = core_for(firmware.target.name);
    firmware.tensor_of.assign(graph_.values.size(), -1);
    for (const ValueId input : given_inputs(graph_)) add_input(input);
    // State is read where it lasts, so the schedule has to find no room for it.
    for (const ValueId input : state_inputs(graph_))
      firmware.tensor_of[input] = add_tensor({.rows = 1, .row_bytes = 0, .is_input = true});
    for (const ValueId input : graph_.inputs) add_layers_after(input);
    const Uses uses(graph_);
    for (const Node& node : graph_.nodes) {
      // The last node is a layer in any case, since a schedule needs one.
      if (is_view(graph_, node) && !(firmware.layers.empty() && &node == &graph_.nodes.back())) {
        firmware.tensor_of[node.output] = firmware.tensor_of[node.inputs[0]];
        add_layers_after(node.output);
        continue;
      }
      const Site site{graph_, node, core};
      if (!firmware.target.input_by_rows && interleaves_planes(graph_, uses, node) &&
          node.inputs[0] != additions.kept_input && !has_state(graph_)) {
        add_layer(layer_of(node), lower_in_place(site), take_place_of_input(node));
        add_layers_after(node.output);
        continue;
      }
      within(fmt::format("node '{}' ({})", node.name, operator_name(graph_, node)), [&] {
        const auto lower_op = [&](const auto& op) { return lower(op, site); };
        const auto own = additions.lowerings.find(node.output);
        Lowering lowering =
            own == additions.lowerings.end() ? std::visit(lower_op, node.op) : own->second;
        add_layer(layer_of(node), std::move(lowering), add_tensor(node.output));
      });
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
  Workload workload_;
  std::vector<Lowering> lowerings_;
};

int64_t stack_bytes_of(const Firmware& firmware) {
  int64_t extra = 0;
  for (const Layer& layer : firmware.layers) {
    for (const Kernel& kernel : layer.kernels) extra = std::max(extra, kernel.extra_stack_bytes);
  }
  return kStackBytes + round_up(extra, 8);
}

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

int64_t state_flash_bytes(const Graph& graph) {
  int64_t bytes = has_state(graph) ? kStateCodeBytes : 0;
  for (const auto& first : graph.first_state)
    bytes += 2 * kCallCodeBytes + (is_one_byte_repeated(*first) ? 0 : std::ssize(first->bytes()));
  return bytes;
}

int64_t flash_bytes_of(const Firmware& firmware) {
  constexpr int64_t kMostPadding = 7;
  std::map<std::string, int64_t> shared;
  SharedArrays arrays(firmware);
  int64_t bytes = kRunCodeBytes + state_flash_bytes(firmware.graph);
  for (const Layer& layer : firmware.layers) {
    bytes += kCallCodeBytes;
    for (const Kernel& kernel : layer.kernels) {
      bytes += kernel.code_bytes;
      shared.insert(kernel.routines.begin(), kernel.routines.end());
      for (const Array& array : kernel.arrays)
        bytes += arrays.earlier(array, {}) ? 0 : array.bytes() + kMostPadding;
      for (const Access& access : kernel.tensors) {
        const Value& value = firmware.graph[access.value];
        if (!value.is_constant()) continue;
        shared[fmt::format("constant {}", access.value)] = value.bytes() + kMostPadding;
      }
    }
  }
  for (const auto& [name, size] : shared) bytes += size;
  for (const Stage& stage : firmware.schedule.stages) {
    if (stage.end_task - stage.first_task > 1) bytes += turn_bytes(stage) * std::ssize(stage.steps);
  }
  return bytes;
}

}  // namespace

std::optional<std::string> SharedArrays::earlier(const Array& array, const std::string& name) {
  if (is_learning_) return std::nullopt;
  const auto [found, is_new] = names_.try_emplace(
      {array.element_type, array.values.dtype(), as_chars(array.values.bytes())}, name);
  return is_new ? std::nullopt : std::optional(found->second);
}

bool is_one_byte_repeated(const Tensor& tensor) {
  const std::span<const std::byte> bytes = tensor.bytes();
  return !bytes.empty() && std::ranges::count(bytes, bytes[0]) == std::ssize(bytes);
}

int64_t turn_bytes(const Stage& stage) {
  const int64_t last_row = std::ranges::max(stage.steps, {}, &Step::first_row).first_row;
  return std::max<int64_t>(last_row, stage.end_task) <= UINT8_MAX ? 2 : 8;
}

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
  const int64_t reserved = firmware.stack_bytes + firmware.learning_bytes + firmware.flag_bytes() +
                           place_lasting(firmware, smallest.arena_bytes) + kSpareArenaBytes;
  firmware.least_ram_bytes = smallest.arena_bytes + reserved;

  std::optional<int64_t> arena_bytes;
  if (target.ram_bytes) arena_bytes = *target.ram_bytes - reserved;
  const RowSchedule* schedule = choose_schedule(schedules, arena_bytes);
  if (schedule == nullptr) {
    const Layer& layer = firmware.layers[smallest.fullest_task];
    throw BudgetError(
        fmt::format("the model does not fit in {} bytes of RAM: it needs at least {}, at the layer "
                    "'{}' ({})",
                    *target.ram_bytes, firmware.least_ram_bytes, layer.name, layer.operation),
        firmware.least_ram_bytes);
  }
  if (schedule->arena_bytes > INT32_MAX / 2) {
    refuse("the model needs {} bytes of RAM, which is too much for firmware",
           schedule->arena_bytes);
  }
  firmware.schedule = *schedule;
  planner.build_kernels(firmware.schedule);
  ensure(stack_bytes_of(firmware) == firmware.stack_bytes, "the band does not change the stack");
  firmware.lasting_bytes = place_lasting(firmware, schedule->arena_bytes);
  for (const ValueId id : state_inputs(firmware.graph))
    firmware.schedule.places[firmware.tensor_of[id]].offset = firmware.lasting_offsets[id];
  firmware.flash_bytes = flash_bytes_of(firmware);
  return firmware;
}

}  // namespace dunnock::mcu
