#include "workflows/verify/proofs.h"

#include <algorithm>
#include <cmath>
#include <set>

#include "core/error.h"
#include "graph/integer_forms.h"
#include "graph/reference.h"
#include "passes/traits.h"

namespace dunnock {
namespace {

constexpr int64_t kCodeCount = 256;

bool is_8_bit(const Value& value) {
  return value.is_quantized() && size_of(value.encoding.dtype) == 1;
}

/// The numbers of taps that fall inside the input, over all places of the window.
std::set<int64_t> tap_counts(const Slide& slide, int64_t input_size) {
  std::set<int64_t> counts;
  for (int64_t output = 0; output < slide.output_size(input_size); ++output) {
    int64_t count = 0;
    for (int64_t tap = 0; tap < slide.size; ++tap) {
      const int64_t position = slide.position(output, tap);
      count += position >= 0 && position < input_size ? 1 : 0;
    }
    counts.insert(count);
  }
  return counts;
}

/// How many values go into one sum of a mean or a sum.
std::set<int64_t> pooled_counts(const Graph& graph, const Node& node) {
  const Value& input = graph[node.inputs[0]];
  std::set<int64_t> counts;
  if (const Pool* pool = node.as<Pool>(); pool != nullptr && pool->reduction == Reduction::kMean) {
    const ImageShape image = ImageShape::of(input.shape);
    for (const int64_t rows : tap_counts(pool->window.y, image.height)) {
      for (const int64_t columns : tap_counts(pool->window.x, image.width)) {
        counts.insert(rows * columns);
      }
    }
  }
  const Reduce* reduce = node.as<Reduce>();
  if (reduce != nullptr && input.size() > 0 &&
      (reduce->reduction == Reduction::kMean || reduce->reduction == Reduction::kSum)) {
    counts.insert(input.size() / graph[node.output].size());
  }
  return counts;
}

std::vector<Requantization> requantizations_of(const Graph& graph, const Node& node) {
  if (!is_int8(graph[node.output]) || !is_int8(graph[node.inputs[0]])) return {};
  if (has_weights(node) && has_int8_rows(graph[node.inputs[1]])) {
    return channel_requantizations(graph, node);
  }
  std::vector<Requantization> means;
  for (const int64_t count : pooled_counts(graph, node)) {
    means.push_back(pooling_requantization(graph, node, count));
  }
  return means;
}

std::vector<int64_t> boundary_sums(const Requantization& channel, const Staircase& stairs) {
  std::vector<int64_t> sums = {channel.least_sum};
  const auto add = [&](int64_t sum) {
    if (sum > sums.back() && sum <= channel.greatest_sum) sums.push_back(sum);
  };
  for (const int64_t rise : stairs.rises) {
    add(rise - 1);
    add(rise);
  }
  add(channel.greatest_sum);
  return sums;
}

template <typename Steps>
Tensor codes_of_sums(const Steps& steps, std::span<const int64_t> sums) {
  std::vector<int8_t> codes;
  codes.reserve(sums.size());
  for (const int64_t sum : sums) codes.push_back(static_cast<int8_t>(steps.code(sum)));
  return {{std::ssize(codes)}, codes};
}

/// A graph that ends in a copy of one node, and inputs that cover all of that node's cases.
struct Probe {
  Graph graph;
  std::vector<Tensor> inputs;

  /// An input whose codes count upwards, each `run` times.
  ValueId add_codes(const Encoding& encoding, const Shape& shape, int64_t run) {
    Tensor& tensor = inputs.emplace_back(encoding.dtype, shape);
    const int32_t lowest = encoding.codes().lowest;
    for (int64_t i = 0; i < tensor.size(); ++i) tensor.set(i, lowest + i / run % kCodeCount);
    return graph.add_input("codes", shape, encoding);
  }

  /// A convolution that changes nothing, for a back end to fuse the next node with.
  ValueId add_neutral_conv(ValueId input) {
    const int64_t channels = graph[input].shape.back();
    Tensor weights(DType::kInt8, {channels, 1, 1, channels});
    for (int64_t i = 0; i < channels; ++i) weights.set(i * channels + i, 1);
    return graph.add_node("neutral", Conv{},
                          {input, graph.add_constant("weights", weights, Encoding::int8(1, 0)),
                           graph.add_constant("bias", Tensor(DType::kInt32, {channels}))});
  }

  void end_with(const Graph& source, const Node& node, std::vector<ValueId> operands) {
    graph.outputs = {graph.add_node(node.name, node.op, std::move(operands),
                                    source[node.output].encoding, node.clamp)};
  }

  /// What the inputs hold at one element of the result.
  std::string describe_inputs(int64_t element) const {
    std::string text = inputs.size() > 1 ? "the inputs" : "the input";
    for (const Tensor& input : inputs) {
      const auto value = static_cast<float>(input.get(element % input.size()));
      text += fmt::format("{} {}", &input == inputs.data() ? "" : " and", value);
    }
    return text;
  }
};

Probe quantize_probe(const Graph& graph, const Node& node) {
  // Rounding the division moves a boundary by less than two floats from the tie.
  constexpr int kNeighbours = 4;
  const Encoding& to = graph[node.output].encoding;
  std::vector<float> values = {-INFINITY, -1e30F, 1e30F, INFINITY};
  for (int32_t code = to.codes().lowest; code < to.codes().highest; ++code) {
    float below = (static_cast<float>(code - to.zero_point()) + 0.5F) * to.scale();
    float above = below;
    values.push_back(below);
    for (int i = 0; i < kNeighbours; ++i) {
      values.push_back(below = std::nextafter(below, -INFINITY));
      values.push_back(above = std::nextafter(above, INFINITY));
    }
  }
  Probe probe{.inputs = {Tensor({1, std::ssize(values)}, values)}};
  probe.end_with(graph, node, {probe.graph.add_input("floats", probe.inputs[0].shape())});
  return probe;
}

/// Back ends treat a constant operand in a way of its own, so it stays one.
Probe constant_operand_probe(const Graph& graph, const Node& node, int constant_side) {
  const Value& constant = graph[node.inputs[constant_side]];
  Shape shape = {1, kCodeCount};
  shape.insert(shape.end(),
               std::find_if(constant.shape.begin(), constant.shape.end(),
                            [](int64_t size) { return size != 1; }),
               constant.shape.end());
  Probe probe;
  std::vector<ValueId> operands(2);
  operands[constant_side] =
      probe.graph.add_constant(constant.name, *constant.constant, constant.encoding);
  operands[1 - constant_side] =
      probe.add_codes(graph[node.inputs[1 - constant_side]].encoding, shape, constant.size());
  probe.end_with(graph, node, operands);
  return probe;
}

/// An operand that the model broadcasts is broadcast here too, so that the same kernel runs.
Probe pair_probe(const Graph& graph, const Node& node, std::optional<int> side_after_conv) {
  const auto is_broadcast = [&](int side) {
    return graph[node.inputs[side]].size() < graph[node.output].size();
  };
  const int fast_side = is_broadcast(0) ? 0 : 1;
  const Shape image = is_broadcast(fast_side) ? Shape{1, 16, 16, 256} : Shape{1, 64, 64, 16};
  Probe probe;
  std::vector<ValueId> operands;
  for (const int side : {0, 1}) {
    const bool is_row = side == fast_side && is_broadcast(side);
    operands.push_back(probe.add_codes(graph[node.inputs[side]].encoding,
                                       is_row ? Shape{1, 1, 1, kCodeCount} : image,
                                       side == fast_side ? 1 : kCodeCount));
    if (side == side_after_conv) operands.back() = probe.add_neutral_conv(operands.back());
  }
  probe.end_with(graph, node, operands);
  return probe;
}

std::vector<Probe> binary_probes(const Graph& graph, int index) {
  constexpr int64_t kLargestKeptConstant = 4096;
  const Node& node = graph.nodes[index];
  for (const int side : {0, 1}) {
    const Value& value = graph[node.inputs[side]];
    const Value& other = graph[node.inputs[1 - side]];
    if (value.is_constant() && value.size() <= kLargestKeptConstant &&
        value.shape.size() + 2 <= kMaxRank && !other.is_constant() && is_8_bit(other)) {
      return {constant_operand_probe(graph, node, side)};
    }
  }
  for (const ValueId id : node.inputs) {
    if (!is_8_bit(graph[id]) || graph[id].encoding.is_per_axis()) return {};
  }
  std::vector probes = {pair_probe(graph, node, std::nullopt)};
  const Node* previous = index > 0 ? &graph.nodes[index - 1] : nullptr;
  if (previous != nullptr && has_weights(*previous) &&
      graph[node.inputs[0]].shape == graph[node.inputs[1]].shape) {
    for (const int side : {0, 1}) {
      if (node.inputs[side] == previous->output) probes.push_back(pair_probe(graph, node, side));
    }
  }
  return probes;
}

std::vector<Probe> probes_of(const Graph& graph, int index) {
  const Node& node = graph.nodes[index];
  const Value& input = graph[node.inputs[0]];
  if (computes_in_float(graph, node)) return {};
  if (node.is<Binary>()) return binary_probes(graph, index);
  if ((!node.is<Identity>() && !node.is<Unary>()) || input.is_constant()) return {};
  if (is_8_bit(input)) {
    Probe probe;
    probe.end_with(graph, node, {probe.add_codes(input.encoding, {1, kCodeCount}, 1)});
    return {probe};
  }
  if (input.encoding.dtype == DType::kFloat32 && is_8_bit(graph[node.output])) {
    return {quantize_probe(graph, node)};
  }
  return {};
}

}  // namespace

void check_sum_boundaries(const Graph& graph, int node, const Backends& backends,
                          Findings& findings) {
  const std::vector<Requantization> channels = requantizations_of(graph, graph.nodes[node]);
  for (int64_t index = 0; index < std::ssize(channels); ++index) {
    const Requantization& channel = channels[index];
    const Staircase stairs = channel.staircase();
    const std::vector<int64_t> sums = boundary_sums(channel, stairs);
    const Tensor expected = codes_of_sums(channel, sums);
    const auto add = [&](std::string_view backend, const Tensor& actual) {
      const Difference difference = compare(expected, actual);
      const Comparison comparison{Check::kBoundaries, {&node, 1}, backend, "", expected, actual};
      if (Mismatch* mismatch = findings.add(comparison, difference)) {
        mismatch->input = fmt::format("the sum {}", sums[difference.first]);
        if (channel.divisor > 1) mismatch->input += fmt::format(" of {} values", channel.divisor);
        mismatch->element = {index};
      }
    };
    add("the staircase", codes_of_sums(stairs, sums));
    for (const auto& backend : backends) {
      if (const auto codes = backend->requantize(channel, sums)) {
        add(backend->name(), Tensor(expected.shape(), *codes));
      }
    }
  }
}

void check_every_input(const Graph& graph, int node, const Backends& backends, Findings& findings) {
  for (const Probe& probe : probes_of(graph, node)) {
    const Check check = is_float(probe.inputs[0].dtype()) ? Check::kBoundaries : Check::kAllInputs;
    const Tensor expected = run_reference(probe.graph, probe.inputs)[0];
    for (const auto& backend : backends) {
      if (!backend->compiles_quickly()) continue;
      const Tensor actual = backend->compile(probe.graph)->run(probe.inputs)[0];
      const Difference difference = compare_within(expected, actual, 0);
      if (Mismatch* mismatch = findings.add(
              {check, {&node, 1}, backend->name(), "", expected, actual}, difference)) {
        mismatch->input = probe.describe_inputs(difference.first);
      }
    }
  }
}

}  // namespace dunnock
