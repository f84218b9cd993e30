// Each operator's gradient rule. Rounding counts as the identity, and a rule is linear in the
// gradient of the node's output: it gives int32 sums of that gradient times whole weights.
#pragma once

#include <array>
#include <optional>
#include <span>
#include <vector>

#include "graph/graph.h"

namespace dunnock::training {

struct Rule {
  /// The gradient of the input is that of the output, element for element. There are no sums.
  bool is_identity = false;
  /// The real gradient for each unit of the sums, if that of the output is in units of 1.
  double unit = 1;
  /// The weight of every term, for an operator that has no weights of its own: a pool, a mean, an
  /// addition or a movement. An average pool divides it by each window's cells, rounding down.
  int32_t weight = 1;
  /// The most terms in one sum, and about how much larger a sum is than the gradients in it.
  int64_t terms = 1;
  double growth = 1;
  /// The activations that the sums depend on, which the forward pass has to keep.
  std::vector<ValueId> reads;
};

/// For the node's input number `input`. Empty if no gradient can pass: the operator has no rule, or
/// is not int8.
std::optional<Rule> rule_of(const Graph& graph, const Node& node, int input);

/// The reference. `values` holds the forward pass by ValueId. A maximum's gradient goes to the
/// first of equal values, in row-major order.
std::vector<int32_t> sums_through(const Graph& graph, const Node& node, int input,
                                  std::span<const int16_t> gradient,
                                  const std::vector<Tensor>& values);

/// The reference for a Conv or Dense: a sum for each of its weights.
std::vector<int32_t> weight_sums(const Graph& graph, const Node& node,
                                 std::span<const int16_t> gradient, const Tensor& input);

/// The codes between which the node's output is not clamped, if it has an activation function.
std::optional<CodeRange> mask_of(const Graph& graph, const Node& node);

/// A Unary's weights. Entry i is for the input code i - 128.
struct Slopes {
  std::array<int16_t, 256> table;
  double unit;
};
Slopes slopes_of(const Graph& graph, const Node& node);

/// A Conv, or a Dense seen as a 1x1 Conv over its rows.
struct LayerShape {
  LayerShape(const Graph& graph, const Node& node);

  Window window;
  int64_t groups = 1;
  ImageShape input{};
  ImageShape output{};

  int64_t depth() const { return input.channels / groups; }
  int64_t group_outputs() const { return output.channels / groups; }
  bool is_depthwise() const { return groups > 1 && depth() == 1 && group_outputs() == 1; }
  int64_t pixels() const { return output.batch * output.height * output.width; }
};

}  // namespace dunnock::training
