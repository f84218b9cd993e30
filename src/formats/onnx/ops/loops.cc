// Loop and Scan, unrolled.
#include <algorithm>

#include "formats/compose/movement.h"
#include "formats/compose/recurrent.h"
#include "formats/onnx/clipped_lstm.h"
#include "formats/onnx/onnx_node.h"

namespace dunnock::onnx {
namespace {

/// The values that a loop carries, and what its rounds have put out.
class Unrolling {
 public:
  Unrolling(OnnxNode& node, std::vector<ValueId> carried)
      : node_(node), body_(*node.attribute<Subgraph>("body")), carried_(std::move(carried)) {
    if (body_.outputs.size() < carried_.size())
      refuse("its body has {} outputs, but carries {}", body_.outputs.size(), carried_.size());
    scanned_.resize(body_.outputs.size() - carried_.size());
  }

  const std::vector<ValueId>& carried() const { return carried_; }
  size_t scanned_count() const { return scanned_.size(); }

  void run_round(std::vector<ValueId> before, const std::vector<ValueId>& after) {
    node_.builder.count_unrolled_step();
    before.insert(before.end(), carried_.begin(), carried_.end());
    before.insert(before.end(), after.begin(), after.end());
    const std::vector<ValueId> results = node_.import_subgraph(body_, before);
    std::copy_n(results.begin(), carried_.size(), carried_.begin());
    for (size_t i = 0; i < scanned_.size(); ++i)
      scanned_[i].push_back(results[carried_.size() + i]);
  }

  ValueId stacked(size_t index, int64_t axis = 0, bool is_reversed = false) const {
    std::vector<ValueId> parts = scanned_[index];
    if (parts.empty()) refuse("it never runs, so its outputs have no shape");
    if (is_reversed) std::ranges::reverse(parts);
    for (ValueId& part : parts) part = compose::unsqueeze(node_.builder, part, {axis});
    return compose::concat(node_.builder, parts, axis);
  }

 private:
  OnnxNode& node_;
  const GraphProto& body_;
  std::vector<ValueId> carried_;
  std::vector<std::vector<ValueId>> scanned_;
};

std::vector<ValueId> inputs_between(const OnnxNode& node, size_t first, size_t end) {
  std::vector<ValueId> inputs;
  for (size_t i = first; i < end; ++i) inputs.push_back(node.input(i));
  return inputs;
}

ValueId import_loop(OnnxNode& node) {
  Builder& builder = node.builder;
  Tensor truth(DType::kBool, {});
  truth.set(0, 1);
  // The condition is carried too.
  std::vector<ValueId> carried = inputs_between(node, 2, node.input_count());
  carried.insert(carried.begin(), node.has(1) ? node.input(1) : builder.constant(truth));
  Unrolling loop(node, carried);
  const auto goes_on = [&](int64_t round) {
    if (node.has(0) && !(static_cast<double>(round) < loop_control(builder, node.input(0))))
      return false;
    return !node.has(1) || loop_control(builder, loop.carried()[0]) != 0;
  };
  for (int64_t round = 0; goes_on(round); ++round)
    loop.run_round({builder.constant(Tensor(Shape{}, std::vector{round}))}, {});

  std::vector<ValueId> results(loop.carried().begin() + 1, loop.carried().end());
  for (size_t i = 0; i < loop.scanned_count(); ++i) results.push_back(loop.stacked(i));
  if (results.empty()) refuse("it has no output");
  return node.results(results);
}

/// Entry `index` of a list that is all zeros if absent.
int64_t scan_setting(const OnnxNode& node, std::string_view name, size_t index) {
  const auto list = node.attribute<std::vector<int64_t>>(name, {});
  return index < list.size() ? list[index] : 0;
}

/// The layer, if this is the Scan that we save for an LSTM that clips its cell.
std::optional<ValueId> import_clipped_lstm(OnnxNode& node) {
  const std::optional<ClippedLstm> lstm = ClippedLstm::of(*node.attribute<Subgraph>("body"));
  const int64_t direction = scan_setting(node, "scan_input_directions", 0);
  if (!lstm || node.input_count() != 3 || node.attribute<int64_t>("num_scan_inputs") != 1 ||
      scan_setting(node, "scan_output_directions", 0) != direction ||
      scan_setting(node, "scan_input_axes", 0) != 0 ||
      scan_setting(node, "scan_output_axes", 0) != 0) {
    return std::nullopt;
  }
  // A graph of no nodes gives the values of the names around it.
  const GraphProto names{.outputs = {{lstm->input_weights},
                                     {lstm->hidden_weights},
                                     {lstm->bias},
                                     {lstm->first_axis},
                                     {lstm->least},
                                     {lstm->greatest}}};
  const std::vector<ValueId> outer = node.import_subgraph(names, {});
  const SourceNode constants(node.builder, {outer[3], outer[4], outer[5]});
  const auto limit = static_cast<float>(constants.number(2));
  if (constants.number(0) != 0 || constants.number(1) != -limit ||
      !(limit >= compose::kLeastCellLimit))
    return std::nullopt;

  NodeProto proto;
  if (direction != 0) proto.attributes["direction"] = std::string("reverse");
  OnnxNode layer(node.builder,
                 {node.input(2), outer[0], outer[1], outer[2], {}, node.input(0), node.input(1)},
                 proto, node.opset);
  const std::vector<ValueId> yields =
      layer.all_results(import_recurrent(layer, {.cell = Recurrent::kLstm, .cell_limit = limit}));
  return node.results({yields[1], yields[2], yields[0]});
}

ValueId import_scan(OnnxNode& node) {
  constexpr int64_t kOpsetOfScanWithoutBatch = 9;
  if (node.opset < kOpsetOfScanWithoutBatch) refuse("it is supported from opset 9 on");
  if (const std::optional<ValueId> layer = import_clipped_lstm(node)) return *layer;
  const auto count = node.attribute<int64_t>("num_scan_inputs");
  if (count < 1 || count > node.input_count()) refuse("it cannot scan {} inputs", count);
  const size_t first = node.input_count() - count;
  const auto axis_of = [&](int64_t i) {
    return resolve_axis(scan_setting(node, "scan_input_axes", i), node.shape(first + i).size());
  };

  Unrolling loop(node, inputs_between(node, 0, first));
  const int64_t rounds = node.shape(first)[axis_of(0)];
  for (int64_t round = 0; round < rounds; ++round) {
    std::vector<ValueId> elements;
    for (int64_t i = 0; i < count; ++i) {
      const int64_t at =
          scan_setting(node, "scan_input_directions", i) ? rounds - 1 - round : round;
      elements.push_back(
          compose::gather(node.builder, node.input(first + i), axis_of(i), {at}, {}));
    }
    loop.run_round({}, elements);
  }
  std::vector<ValueId> results = loop.carried();
  for (size_t i = 0; i < loop.scanned_count(); ++i) {
    results.push_back(loop.stacked(i, scan_setting(node, "scan_output_axes", i),
                                   scan_setting(node, "scan_output_directions", i) != 0));
  }
  if (results.empty()) refuse("it has no output");
  return node.results(results);
}

}  // namespace

Importers loop_importers() { return {{"Loop", import_loop}, {"Scan", import_scan}}; }

}  // namespace dunnock::onnx
