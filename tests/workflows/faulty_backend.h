// A back end that is the reference, apart from one planted fault.
#pragma once

#include <algorithm>
#include <functional>
#include <ostream>
#include <utility>

#include "graph/integer_forms.h"
#include "graph/reference.h"
#include "workflows/verify/backend.h"

namespace dunnock::testing {

using Values = std::vector<Tensor>;
using NodeKernel = std::function<Tensor(const Graph&, const Node&, const Values&)>;
using Rounding = std::function<double(const Requantization&, int64_t)>;

inline int8_t code_of_steps(const Requantization& channel, double steps) {
  return std::clamp<double>(steps + channel.zero_point, channel.codes.lowest,
                            channel.codes.highest);
}

struct Fault {
  std::string name;
  /// The node that has it, and that verify() must name.
  std::string node;
  /// Computes the node, or else `rounding` stands in for the right one in its kernel.
  NodeKernel kernel;
  Rounding rounding;
  /// Whether it is never more than one step off, so that a threshold lets it through.
  bool is_subtle = false;
  /// If set, the only check that can see it.
  std::optional<Check> seen_by;
};

inline void PrintTo(const Fault& fault, std::ostream* out) { *out << fault.name; }

/// How a hand-written convolution may go wrong. As it stands it is right.
struct LinearKernel {
  bool subtracts_zero_point = true;
  bool pads_with_zero_point = true;
  int64_t pair_limit = INT32_MAX;
  int64_t depth_multiple = 1;
  Rounding rounding;

  Tensor operator()(const Graph& graph, const Node& node, const Values& values) const {
    const Tensor& input = values[node.inputs[0]];
    const Tensor& weights = *graph[node.inputs[1]].constant;
    const int32_t zero_point = graph[node.inputs[0]].encoding.zero_point();
    const std::vector<Requantization> channels = channel_requantizations(graph, node);
    const int64_t depth = weights.size() / std::ssize(channels);
    Tensor output(DType::kInt8, graph[node.output].shape);
    for (int64_t i = 0; i < output.size(); ++i) {
      const int64_t channel = i % std::ssize(channels);
      int64_t sum = 0;
      int64_t pair = 0;
      for (int64_t k = 0; k < depth / depth_multiple * depth_multiple; ++k) {
        const int64_t at = input_index(graph, node, i / std::ssize(channels), k);
        const double code = at >= 0 ? input.get(at) : pads_with_zero_point ? zero_point : 0;
        pair += (code - (subtracts_zero_point ? zero_point : 0)) * weights.get(channel * depth + k);
        if (k % 2 == 1 || k == depth - 1)
          sum += std::clamp(std::exchange(pair, 0), -pair_limit, pair_limit);
      }
      const Requantization& steps = channels[channel];
      output.set(i, rounding ? code_of_steps(steps, rounding(steps, sum)) : steps.code(sum));
    }
    return output;
  }

  /// For one group and a stride of 1. It is -1 in the padding.
  static int64_t input_index(const Graph& graph, const Node& node, int64_t pixel, int64_t k) {
    if (node.is<Dense>()) return k;
    const Window& window = node.as<Conv>()->window;
    const ImageShape image = ImageShape::of(graph[node.inputs[0]].shape);
    const int64_t y = window.y.position(pixel / image.width, k / image.channels / window.x.size);
    const int64_t x = window.x.position(pixel % image.width, k / image.channels % window.x.size);
    const bool is_inside = y >= 0 && y < image.height && x >= 0 && x < image.width;
    return is_inside ? image.index(0, y, x, k % image.channels) : -1;
  }
};

class FaultyProgram : public Program {
 public:
  FaultyProgram(Graph graph, const Fault& fault, std::vector<std::string> fused)
      : graph_(std::move(graph)), fault_(fault), fused_(std::move(fused)) {}

  Values run(std::span<const Tensor> inputs) const override {
    return {compute(inputs, true)[graph_.outputs[0]]};
  }
  Values trace(std::span<const Tensor> inputs) const override {
    Values values = compute(inputs, fault_.seen_by != Check::kWholeModel);
    for (const Node& node : graph_.nodes) {
      if (std::count(fused_.begin(), fused_.end(), node.name) > 0) values[node.output] = {};
    }
    return values;
  }

 private:
  Values compute(std::span<const Tensor> inputs, bool is_faulty) const {
    const bool needs_plan =
        fault_.seen_by == Check::kInPlan || fault_.seen_by == Check::kWholeModel;
    if (needs_plan && graph_[graph_.outputs[0]].name != "scores") is_faulty = false;
    Values values(graph_.values.size());
    for (size_t i = 0; i < inputs.size(); ++i) values[graph_.inputs[i]] = inputs[i];
    const NodeKernel kernel =
        fault_.kernel ? fault_.kernel : LinearKernel{.rounding = fault_.rounding};
    for (const Node& node : graph_.nodes) {
      values[node.output] = is_faulty && node.name == fault_.node ? kernel(graph_, node, values)
                                                                  : evaluate(graph_, node, values);
    }
    return values;
  }

  Graph graph_;
  const Fault& fault_;
  std::vector<std::string> fused_;
};

inline const Node& node_named(const Graph& graph, const std::string& name) {
  return *std::find_if(graph.nodes.begin(), graph.nodes.end(),
                       [&](const Node& node) { return node.name == name; });
}

struct FaultyBackend : Backend {
  FaultyBackend(const Graph& graph, Fault planted) : fault(std::move(planted)) {
    if (fault.rounding) output_scale = graph[node_named(graph, fault.node).output].encoding.scale();
  }

  std::string name() const override { return "faulty"; }
  std::unique_ptr<Program> compile(const Graph& graph) const override {
    return std::make_unique<FaultyProgram>(graph, fault, fused);
  }
  bool compiles_quickly() const override { return is_quick; }
  std::optional<std::vector<int8_t>> requantize(const Requantization& channel,
                                                std::span<const int64_t> sums) const override {
    if (channel.output_scale != output_scale) return std::nullopt;
    std::vector<int8_t> codes;
    for (const int64_t sum : sums)
      codes.push_back(code_of_steps(channel, fault.rounding(channel, sum)));
    return codes;
  }

  Fault fault;
  /// Tells the channels of the faulty node from the others.
  float output_scale = 0;
  std::vector<std::string> fused;
  bool is_quick = true;
};

}  // namespace dunnock::testing
