#include "workflows/firmware/device_backend.h"

#include <algorithm>

#include "core/error.h"
#include "graph/reference.h"
#include "mcu/rescale.h"

namespace dunnock {
namespace {

std::vector<Tensor> pick(const std::vector<Tensor>& values, const std::vector<ValueId>& ids) {
  std::vector<Tensor> picked;
  picked.reserve(ids.size());
  for (const ValueId id : ids) picked.push_back(values[id]);
  return picked;
}

/// The device gives indices as int32, whatever the model does.
Tensor in_type_of(const Value& value, Tensor tensor) {
  if (!value.is_plain_integer()) return tensor;
  Tensor wide(value.encoding.dtype, tensor.shape());
  for (int64_t i = 0; i < wide.size(); ++i) wide.set(i, tensor.get(i));
  return wide;
}

std::vector<int8_t> codes_by(const auto& rescale, const Requantization& channel,
                             std::span<const int64_t> sums) {
  std::vector<int8_t> codes;
  codes.reserve(sums.size());
  for (const int64_t sum : sums) {
    const int32_t code = rescale.steps(static_cast<int32_t>(sum)) + channel.zero_point;
    codes.push_back(
        static_cast<int8_t>(std::clamp(code, channel.codes.lowest, channel.codes.highest)));
  }
  return codes;
}

class DeviceBackend : public Backend {
 public:
  DeviceBackend(const Graph& model, Target target) : model_(model), target_(std::move(target)) {}

  std::string name() const override { return target_.name; }
  bool compiles_quickly() const override { return false; }
  std::unique_ptr<Program> compile(const Graph& graph) const override {
    return std::make_unique<DeviceProgram>(graph, &graph == &model_ ? target_ : Target{name()});
  }

  /// By the firmware's own formulas, compiled for the host.
  std::optional<std::vector<int8_t>> requantize(const Requantization& channel,
                                                std::span<const int64_t> sums) const override {
    const std::span channels(&channel, 1);
    if (const auto fast = mcu::fit_rescales(channels))
      return codes_by(fast->front(), channel, sums);
    if (const auto wide = mcu::fit_wide_rescales(channels))
      return codes_by(wide->front(), channel, sums);
    return std::nullopt;
  }

 private:
  const Graph& model_;
  Target target_;
};

}  // namespace

DeviceProgram::DeviceProgram(Graph model, const Target& target, const mcu::DeviceOptions& options)
    : model_(std::move(model)), device_(mcu::plan_firmware(model_, target), options) {
  const Uses on_device(device_.firmware().graph);
  for (size_t i = 0; i < model_.nodes.size(); ++i) {
    if (on_device.writer[model_.nodes[i].output] == Uses::kNone) edges_.push_back(i);
  }
}

void DeviceProgram::evaluate_edges(std::vector<Tensor>& values) const {
  const auto is_known = [&](ValueId id) {
    return model_[id].is_constant() || values[id].size() > 0;
  };
  for (const size_t edge : edges_) {
    const Node& node = model_.nodes[edge];
    if (!is_known(node.output) && std::ranges::all_of(node.inputs, is_known)) {
      values[node.output] = evaluate(model_, node, values);
    }
  }
}

std::vector<Tensor> DeviceProgram::lead_in(std::span<const Tensor> inputs) const {
  std::vector<Tensor> values(model_.values.size());
  for (size_t i = 0; i < inputs.size(); ++i) values[model_.inputs[i]] = inputs[i];
  evaluate_edges(values);
  return values;
}

mcu::DeviceRun DeviceProgram::measure(std::span<const Tensor> inputs) const {
  return device_.run(pick(lead_in(inputs), firmware().graph.inputs));
}

std::vector<Tensor> DeviceProgram::run(std::span<const Tensor> inputs) const {
  const mcu::Firmware& firmware = device_.firmware();
  std::vector<Tensor> values = lead_in(inputs);
  mcu::DeviceRun run = device_.run(pick(values, firmware.graph.inputs));
  if (run.ram_bytes() > firmware.ram_bytes()) {
    throw std::logic_error(fmt::format("the firmware took {} bytes of RAM, and states {}",
                                       run.ram_bytes(), firmware.ram_bytes()));
  }
  const Uses uses(firmware.graph);
  for (size_t i = 0; i < run.outputs.size(); ++i) {
    // An output that is also an input is a copy on the device, with a value of its own.
    const ValueId id = firmware.graph.outputs[i];
    const bool is_copy = id >= std::ssize(values);
    const ValueId own = is_copy ? firmware.graph.nodes[uses.writer[id]].inputs[0] : id;
    values[own] = in_type_of(model_[own], std::move(run.outputs[i]));
  }
  evaluate_edges(values);
  return pick(values, model_.outputs);
}

std::vector<Tensor> DeviceProgram::trace(std::span<const Tensor> inputs) const {
  std::vector<Tensor> values = lead_in(inputs);
  std::vector<Tensor> traced = device_.trace(pick(values, device_.firmware().graph.inputs));
  for (size_t id = 0; id < values.size(); ++id) {
    if (traced[id].size() > 0)
      values[id] = in_type_of(model_[static_cast<ValueId>(id)], std::move(traced[id]));
  }
  evaluate_edges(values);
  return values;
}

std::unique_ptr<Backend> device_backend(const Graph& model, const Target& target) {
  return std::make_unique<DeviceBackend>(model, target);
}

}  // namespace dunnock
