#include "graph/training/gradient_rules.h"

#include <algorithm>
#include <bit>
#include <cmath>

#include "firmware/rescale.h"

namespace dunnock::training {
namespace {

/// One node on its way back to one of its inputs.
struct Site {
  const Graph& graph;
  const Node& node;
  int input;

  const Value& source() const { return graph[node.inputs[input]]; }
  const Value& result() const { return graph[node.output]; }
  ValueId other() const { return node.inputs[1 - input]; }
};

/// The sums of a rule, as they are made.
struct Flow {
  std::span<const int16_t> gradient;
  const std::vector<Tensor>& values;
  int32_t weight;
  std::vector<int32_t> sums;

  void add(int64_t to, int64_t from, int32_t factor) {
    sums[to] = firmware::wrapping_add(sums[to], gradient[from] * factor);
  }
  void add(int64_t to, int64_t from) { add(to, from, weight); }
  std::span<const int8_t> codes(ValueId id) const { return values[id].values<int8_t>(); }
};

bool has_int8_codes(const Value& value) {
  return value.encoding.dtype == DType::kInt8 && value.encoding.scales.size() == 1;
}

/// Equal weights that fit int16, and let `terms` gradients add up in 32 bits.
Rule even_rule(int64_t terms = 1, double real_weight = 1) {
  const int spare_bits = 14 - std::bit_width(static_cast<uint64_t>(terms - 1));
  const int32_t weight = 1 << std::max(spare_bits, 0);
  return {.unit = real_weight / weight,
          .weight = weight,
          .terms = terms,
          .growth = weight * std::sqrt(static_cast<double>(terms))};
}

/// How many windows cover one cell, at most.
int64_t overlap(const Window& window) {
  const auto along = [](const Slide& slide) {
    return slide.dilation == 1 ? ceil_div(slide.size, slide.stride) : slide.size;
  };
  return along(window.y) * along(window.x);
}

// Operators with no rule.

std::optional<Rule> rule(const auto&, const Site&) { return std::nullopt; }
void flow_back(const auto&, const Site&, Flow&) {}

// Conv and Dense.

/// Calls visit(output element, input element, weight) for every product.
template <typename Visit>
void for_each_product(const LayerShape& layer, Visit&& visit) {
  const int64_t depth = layer.depth();
  for_each_pixel(layer.output, [&](int64_t sample, int64_t y, int64_t x) {
    layer.window.for_each_tap(layer.input, y, x, [&](int64_t tap, int64_t row, int64_t column) {
      for (int64_t channel = 0; channel < layer.output.channels; ++channel) {
        const int64_t output = layer.output.index(sample, y, x, channel);
        const int64_t input =
            layer.input.index(sample, row, column, channel / layer.group_outputs() * depth);
        const int64_t weight = (channel * layer.window.taps() + tap) * depth;
        for (int64_t i = 0; i < depth; ++i) visit(output, input + i, weight + i);
      }
    });
  });
}

template <typename Operator>
concept HasWeights = std::same_as<Operator, Conv> || std::same_as<Operator, Dense>;

std::optional<Rule> rule(const HasWeights auto&, const Site& site) {
  constexpr double kUsualWeight = 32;
  const LayerShape layer(site.graph, site.node);
  const int64_t terms = overlap(layer.window) * layer.group_outputs();
  return Rule{.terms = terms, .growth = kUsualWeight * std::sqrt(static_cast<double>(terms))};
}

void flow_back(const HasWeights auto&, const Site& site, Flow& flow) {
  const Value& weights = site.graph[site.node.inputs[1]];
  const std::vector<double> steps = steps_of(*weights.constant, weights.encoding);
  for_each_product(LayerShape(site.graph, site.node),
                   [&](int64_t from, int64_t to, int64_t weight) {
                     flow.add(to, from, static_cast<int32_t>(steps[weight]));
                   });
}

// Elementwise operators.

std::optional<Rule> rule(const Identity&, const Site&) { return Rule{.is_identity = true}; }

std::optional<Rule> rule(const Unary&, const Site& site) {
  return Rule{.unit = slopes_of(site.graph, site.node).unit,
              .growth = 1 << 14,
              .reads = {site.node.inputs[0]}};
}

void flow_back(const Unary&, const Site& site, Flow& flow) {
  const Slopes slopes = slopes_of(site.graph, site.node);
  const std::span<const int8_t> codes = flow.codes(site.node.inputs[0]);
  for (int64_t i = 0; i < std::ssize(codes); ++i) flow.add(i, i, slopes.table[codes[i] + 128]);
}

std::optional<Rule> rule(const Binary& op, const Site& site) {
  const int64_t terms = site.result().size() / site.source().size();
  if (op.function == Binary::kAdd || op.function == Binary::kSub) {
    const bool is_subtracted = op.function == Binary::kSub && site.input == 1;
    if (terms == 1 && !is_subtracted) return Rule{.is_identity = true};
    Rule even = even_rule(terms);
    if (is_subtracted) even.weight = -even.weight;
    return even;
  }
  const Value& other = site.graph[site.other()];
  if (op.function != Binary::kMul || !has_int8_codes(other)) return std::nullopt;
  Rule product{.unit = other.encoding.scale(),
               .terms = terms,
               .growth = 64 * std::sqrt(static_cast<double>(terms))};
  if (!other.is_constant()) product.reads = {site.other()};
  return product;
}

void flow_back(const Binary& op, const Site& site, Flow& flow) {
  const Shape& shape = site.result().shape;
  std::vector<int32_t> factors(site.result().size(), flow.weight);
  if (op.function == Binary::kMul) {
    const Value& other = site.graph[site.other()];
    const std::span<const int8_t> codes =
        other.is_constant() ? other.constant->values<int8_t>() : flow.codes(site.other());
    StridedView::broadcast(other.shape, shape).for_each([&](int64_t i, int64_t at) {
      factors[i] = codes[at] - other.encoding.zero_point();
    });
  }
  StridedView::broadcast(site.source().shape, shape).for_each([&](int64_t i, int64_t to) {
    flow.add(to, i, factors[i]);
  });
}

// Pools and reductions.

std::optional<Rule> rule(const Pool& op, const Site& site) {
  if (op.reduction == Reduction::kMax) {
    Rule even = even_rule(overlap(op.window));
    even.reads = {site.node.inputs[0]};
    return even;
  }
  if (op.window.taps() > 1 << 16) return std::nullopt;
  if (op.window.is_padded()) return even_rule(overlap(op.window));
  // All windows are alike, so the division can be exact.
  Rule even = even_rule(overlap(op.window), 1 / static_cast<double>(op.window.taps()));
  even.weight *= static_cast<int32_t>(op.window.taps());
  return even;
}

void flow_back(const Pool& op, const Site& site, Flow& flow) {
  const ImageShape input = ImageShape::of(site.source().shape);
  const ImageShape output = ImageShape::of(site.result().shape);
  std::vector<int64_t> cells;
  for_each_pixel(output, [&](int64_t sample, int64_t y, int64_t x) {
    cells.clear();
    op.window.for_each_tap(input, y, x, [&](int64_t, int64_t row, int64_t column) {
      cells.push_back(input.index(sample, row, column, 0));
    });
    const int64_t from = output.index(sample, y, x, 0);
    if (op.reduction == Reduction::kMean) {
      const auto share = static_cast<int32_t>(flow.weight / std::ssize(cells));
      for (const int64_t cell : cells) {
        for (int64_t c = 0; c < output.channels; ++c) flow.add(cell + c, from + c, share);
      }
      return;
    }
    const std::span<const int8_t> codes = flow.codes(site.node.inputs[0]);
    for (int64_t c = 0; c < output.channels; ++c) {
      const auto is_less = [&](int64_t a, int64_t b) { return codes[a + c] < codes[b + c]; };
      flow.add(*std::max_element(cells.begin(), cells.end(), is_less) + c, from + c);
    }
  });
}

bool picks_one(const Reduce& op) {
  return op.reduction == Reduction::kMax || op.reduction == Reduction::kMin;
}

std::optional<Rule> rule(const Reduce& op, const Site& site) {
  const double share =
      static_cast<double>(site.result().size()) / static_cast<double>(site.source().size());
  Rule even = even_rule(1, op.reduction == Reduction::kMean ? share : 1);
  if (picks_one(op)) even.reads = {site.node.inputs[0]};
  return even;
}

void flow_back(const Reduce& op, const Site& site, Flow& flow) {
  const StridedView cells = StridedView::broadcast(site.result().shape, site.source().shape);
  if (!picks_one(op)) return cells.for_each([&](int64_t i, int64_t cell) { flow.add(i, cell); });

  const std::span<const int8_t> codes = flow.codes(site.node.inputs[0]);
  const int sign = op.reduction == Reduction::kMax ? 1 : -1;
  std::vector<int64_t> picked(site.result().size(), -1);
  cells.for_each([&](int64_t i, int64_t cell) {
    if (picked[cell] < 0 || sign * codes[i] > sign * codes[picked[cell]]) picked[cell] = i;
  });
  for (int64_t cell = 0; cell < std::ssize(picked); ++cell) flow.add(picked[cell], cell);
}

// Movement.

std::optional<Rule> rule(const Reshape&, const Site&) { return Rule{.is_identity = true}; }

template <typename Operator>
concept IsView = std::same_as<Operator, Transpose> || std::same_as<Operator, Slice>;

std::optional<Rule> rule(const IsView auto&, const Site&) { return even_rule(); }

void flow_back(const IsView auto& op, const Site& site, Flow& flow) {
  op.view(site.source().shape).for_each([&](int64_t from, int64_t to) { flow.add(to, from); });
}

std::optional<Rule> rule(const Gather& op, const Site& site) {
  std::vector<int64_t> uses(site.source().shape[op.axis]);
  int64_t terms = 1;
  for (const int64_t index : op.indices) terms = std::max(terms, ++uses[index]);
  return even_rule(terms);
}

void flow_back(const Gather& op, const Site& site, Flow& flow) {
  const Shape& shape = site.source().shape;
  const int64_t inner = extent(shape, op.axis + 1, shape.size());
  int64_t from = 0;
  for (int64_t outer = 0; outer < extent(shape, 0, op.axis); ++outer) {
    for (const int64_t index : op.indices) {
      for (int64_t i = 0; i < inner; ++i)
        flow.add((outer * shape[op.axis] + index) * inner + i, from++);
    }
  }
}

std::optional<Rule> rule(const Concat&, const Site&) { return even_rule(); }

void flow_back(const Concat& op, const Site& site, Flow& flow) {
  Slice part{.axis = op.axis, .start = 0, .count = site.source().shape[op.axis]};
  for (int i = 0; i < site.input; ++i) part.start += site.graph[site.node.inputs[i]].shape[op.axis];
  part.view(site.result().shape).for_each([&](int64_t to, int64_t from) { flow.add(to, from); });
}

std::optional<Rule> rule(const Pad&, const Site&) { return even_rule(); }

void flow_back(const Pad& op, const Site& site, Flow& flow) {
  op.interior(site.source().shape).for_each([&](int64_t to, int64_t from) { flow.add(to, from); });
}

}  // namespace

LayerShape::LayerShape(const Graph& graph, const Node& node) {
  const Value& from = graph[node.inputs[0]];
  const Value& to = graph[node.output];
  if (const Conv* conv = node.as<Conv>()) {
    window = conv->window;
    groups = conv->groups;
    input = ImageShape::of(from.shape);
    output = ImageShape::of(to.shape);
  } else {
    input = {1, 1, from.size() / from.shape.back(), from.shape.back()};
    output = {1, 1, input.width, to.shape.back()};
  }
}

std::optional<Rule> rule_of(const Graph& graph, const Node& node, int input) {
  const Site site{graph, node, input};
  if (!has_int8_codes(site.source()) || !has_int8_codes(site.result())) return std::nullopt;
  return std::visit([&](const auto& op) { return rule(op, site); }, node.op);
}

std::vector<int32_t> sums_through(const Graph& graph, const Node& node, int input,
                                  std::span<const int16_t> gradient,
                                  const std::vector<Tensor>& values) {
  const Site site{graph, node, input};
  Flow flow{gradient, values, rule_of(graph, node, input).value().weight,
            std::vector<int32_t>(site.source().size())};
  std::visit([&](const auto& op) { flow_back(op, site, flow); }, node.op);
  return std::move(flow.sums);
}

std::vector<int32_t> weight_sums(const Graph& graph, const Node& node,
                                 std::span<const int16_t> gradient, const Tensor& input) {
  const std::span<const int8_t> codes = input.values<int8_t>();
  const int32_t zero_point = graph[node.inputs[0]].encoding.zero_point();
  std::vector<int32_t> sums(graph[node.inputs[1]].size());
  for_each_product(LayerShape(graph, node), [&](int64_t output, int64_t at, int64_t weight) {
    sums[weight] =
        firmware::wrapping_add(sums[weight], gradient[output] * (codes[at] - zero_point));
  });
  return sums;
}

std::optional<CodeRange> mask_of(const Graph& graph, const Node& node) {
  if (node.is<Unary>()) return std::nullopt;
  const Encoding& encoding = graph[node.output].encoding;
  const CodeRange codes = encoding.codes(node.clamp);
  const auto may_be_negative = [&](ValueId id) {
    const Encoding& input = graph[id].encoding;
    return !input.is_quantized() || input.zero_point() > input.codes().lowest;
  };
  const bool subtracts = node.is<Binary>() && node.as<Binary>()->function == Binary::kSub;
  // An int8 model often leaves its ReLU or its hard tanh to the range of the codes.
  const bool is_rectified =
      codes.lowest == encoding.zero_point() &&
      (subtracts || std::any_of(node.inputs.begin(), node.inputs.end(), may_be_negative));
  const bool is_hard_tanh =
      std::abs(encoding.scale() * 255 - 2) < 1e-3 && std::abs(encoding.zero_point()) <= 1;
  if (node.clamp.is_open() && !is_rectified && !is_hard_tanh) return std::nullopt;
  return codes;
}

Slopes slopes_of(const Graph& graph, const Node& node) {
  const Encoding& input = graph[node.inputs[0]].encoding;
  const auto function = [&](double x) {
    return std::clamp<double>(node.as<Unary>()->apply(x).rounded(), node.clamp.min, node.clamp.max);
  };
  std::array<double, 256> slopes{};
  double steepest = 0;
  for (int i = 0; i < 256; ++i) {
    // From the left, which at a kink is the slope that PyTorch takes.
    const double x = (i - 128 - input.zero_point()) * double{input.scale()};
    const double run = input.scale() * 0x1p-16;
    const double slope = (function(x - run) - function(x - 2 * run)) / run;
    if (std::isfinite(slope)) slopes[i] = slope;
    steepest = std::max(steepest, std::abs(slopes[i]));
  }
  Slopes result{.unit = steepest > 0 ? std::ldexp(1, std::ilogb(steepest * 1.001) - 14) : 1};
  for (int i = 0; i < 256; ++i)
    result.table[i] = static_cast<int16_t>(std::lround(slopes[i] / result.unit));
  return result;
}

}  // namespace dunnock::training
