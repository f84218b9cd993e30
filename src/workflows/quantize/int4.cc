#include "workflows/quantize/int4.h"

#include <fmt/core.h>

#include <algorithm>

#include "core/text.h"
#include "passes/quantizer/quantizer.h"
#include "passes/traits.h"
#include "workflows/quantize/layer_inputs.h"

namespace dunnock {
namespace {

/// Those whose weights multiply one kind of row. Weights that layers share stay shared.
std::vector<int> measurable(const Graph& graph, std::vector<int> nodes) {
  const Uses uses(graph);
  std::erase_if(nodes, [&](int index) {
    const Node& node = graph.nodes[index];
    return uses.sole_reader(node.inputs[1]) != index || graph[node.output].size() == 0 ||
           (node.is<Conv>() && node.as<Conv>()->groups > 1);
  });
  return nodes;
}

/// The channels of a depthwise layer differ in size by orders of magnitude, and only data can tell
/// which of the next layer's weights therefore matter. Without it, that layer keeps int8.
std::vector<int> safe_without_data(const Graph& graph, std::vector<int> nodes) {
  std::vector<bool> is_uneven(graph.values.size());
  for (const Node& node : graph.nodes) {
    is_uneven[node.output] =
        has_weights(node)
            ? node.is<Conv>() && node.as<Conv>()->groups > 1 &&
                  graph[node.inputs[1]].shape.back() == 1
            : std::ranges::any_of(node.inputs, [&](ValueId id) -> bool { return is_uneven[id]; });
  }
  std::erase_if(nodes, [&](int index) -> bool { return is_uneven[graph.nodes[index].inputs[0]]; });
  return nodes;
}

ValueId add_corrected_bias(Graph& graph, ValueId id, const std::vector<double>& shortfalls) {
  Tensor bias = float_values(graph[id]);
  for (int64_t row = 0; row < bias.size(); ++row) bias.set(row, bias.get(row) + shortfalls[row]);
  return graph.add_constant(graph[id].name, std::move(bias));
}

std::string int4_note(const Graph& graph, const std::vector<int>& candidates, bool has_data) {
  const auto layers = std::ranges::count_if(graph.nodes, [&](const Node& node) {
    return has_weights(node) && is_float32(graph[node.output]) &&
           !graph[node.inputs[1]].encoding.is_four_bit;
  });
  if (layers == 0) return "No layer had weights to make four-bit, so none has changed.";
  std::string note =
      fmt::format("Four bits suit {} of {}", candidates.size(), counted(layers, "layer"));
  if (std::ssize(candidates) < layers) note += "; small and fragile ones have int8 weights";
  note += ". The model computes in float.";
  if (!has_data)
    note +=
        " Without data this can cost much accuracy, which was not measured; --data rounds with far "
        "less error.";
  return note;
}

}  // namespace

Int4Weights::Int4Weights(const Graph& graph, const Samples* samples,
                         const cpu::EngineOptions& options, const Progress& progress)
    : int8_(graph),
      candidates_(samples != nullptr ? four_bit_candidates(graph)
                                     : safe_without_data(graph, four_bit_candidates(graph))),
      note_(int4_note(graph, candidates_, samples != nullptr)) {
  quantize_weights(int8_);
  std::map<int, std::vector<BlockSpan>> measured;
  if (samples != nullptr)
    measured =
        measure_layer_inputs(graph, measurable(graph, candidates_), *samples, options, progress);

  std::map<ValueId, ValueId> codes;
  for (const int index : candidates_) {
    std::vector<ValueId>& inputs = inputs_[index] = graph.nodes[index].inputs;
    const Value& weights = graph[inputs[1]];
    const auto [found, is_new] = codes.try_emplace(inputs[1]);
    if (is_new) {
      const bool is_measured = measured.contains(index);
      FourBitWeights fit =
          fit_four_bits(float_values(weights),
                        is_measured ? std::move(measured[index]) : block_spans(weights.shape));
      found->second =
          int8_.add_constant(weights.name, std::move(fit.codes), std::move(fit.encoding));
      if (is_measured) inputs[2] = add_corrected_bias(int8_, inputs[2], fit.shortfalls);
    }
    inputs[1] = found->second;
    if (progress) progress("rounding", std::ssize(inputs_), std::ssize(candidates_));
  }
}

Graph Int4Weights::graph(const std::set<int>& kept_in_int8) const {
  Graph graph = int8_;
  for (const auto& [index, inputs] : inputs_) {
    if (!kept_in_int8.contains(index)) graph.nodes[index].inputs = inputs;
  }
  return graph;
}

}  // namespace dunnock
