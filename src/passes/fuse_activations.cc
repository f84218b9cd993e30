#include <cmath>
#include <optional>

#include "passes/passes.h"
#include "passes/rewriter.h"
#include "passes/traits.h"

namespace dunnock {
namespace {

constexpr float kSixth = 1.0F / 6;

bool is_near(double value, double wanted) { return std::abs(value - wanted) <= 1e-5 * wanted; }

/// Patterns are read backwards from their last node. The nodes before it die if nothing else reads
/// them.
class ActivationFuser {
 public:
  explicit ActivationFuser(Rewriter& rewriter) : rewriter_(rewriter), graph_(rewriter.graph()) {}

  void fuse(Node& node) {
    if (!node.is<Binary>() || !is_float32(graph_[node.output])) return;
    if (fuse_bound(node) || fuse_sixth(node) || !is(&node, Binary::kMul)) return;
    if (!fuse_gate(node, node.inputs[0], node.inputs[1]))
      fuse_gate(node, node.inputs[1], node.inputs[0]);
  }

 private:
  struct WithScalar {
    ValueId x;
    double scalar;
  };

  static bool is(const Node* node, Binary::Function function) {
    return node != nullptr && node->is<Binary>() && node->as<Binary>()->function == function;
  }

  static bool become(Node& node, Op op, ValueId x) {
    node.op = std::move(op);
    node.inputs = {x};
    return true;
  }

  /// x and c, if the node is `function` of them. Only a Div needs them in that order.
  std::optional<WithScalar> with_scalar(const Node* node, Binary::Function function) const {
    if (!is(node, function)) return std::nullopt;
    for (int side = 0; side < (function == Binary::kDiv ? 1 : 2); ++side) {
      const ValueId x = node->inputs[side];
      const std::optional<double> scalar = scalar_of(graph_[node->inputs[1 - side]]);
      if (scalar && graph_[x].shape == graph_[node->output].shape) return WithScalar{x, *scalar};
    }
    return std::nullopt;
  }

  /// x, if the value is clip(x + 3, 0, 6).
  std::optional<ValueId> ramp_input(ValueId id) const {
    const Node* node = rewriter_.writer(id);
    const std::optional<WithScalar> sum = with_scalar(node, Binary::kAdd);
    if (!sum || sum->scalar != 3 || node->clamp != Clamp{0, 6}) return std::nullopt;
    return sum->x;
  }

  /// Max and Min with a number are clamps.
  bool fuse_bound(Node& node) const {
    const std::optional<WithScalar> floor = with_scalar(&node, Binary::kMax);
    const std::optional<WithScalar> bound = floor ? floor : with_scalar(&node, Binary::kMin);
    if (!bound || std::isnan(bound->scalar)) return false;
    const auto limit = static_cast<float>(bound->scalar);
    node.clamp = composed(floor ? Clamp{.min = limit} : Clamp{.max = limit}, node.clamp);
    return become(node, Identity{}, bound->x);
  }

  /// ramp(x) / 6 and x * ramp(x) / 6.
  bool fuse_sixth(Node& node) const {
    const std::optional<WithScalar> quotient = with_scalar(&node, Binary::kDiv);
    const std::optional<WithScalar> whole = quotient ? quotient : with_scalar(&node, Binary::kMul);
    if (!whole || !is_near(whole->scalar, quotient ? 6 : kSixth)) return false;
    if (const std::optional<ValueId> x = ramp_input(whole->x))
      return become(node, Unary{Unary::kHardSigmoid, kSixth, 0.5F}, *x);
    const Node* product = rewriter_.writer(whole->x);
    if (!is(product, Binary::kMul) || !product->clamp.is_open()) return false;
    for (const int side : {0, 1}) {
      if (ramp_input(product->inputs[1 - side]) == product->inputs[side])
        return become(node, Unary{Unary::kHardSwish}, product->inputs[side]);
    }
    return false;
  }

  /// x * sigmoid(x) and x * hard_sigmoid(x).
  bool fuse_gate(Node& node, ValueId x, ValueId gate) const {
    const Node* writer = rewriter_.writer(gate);
    const Unary* unary = writer != nullptr ? writer->as<Unary>() : nullptr;
    if (unary == nullptr || writer->inputs[0] != x || !writer->clamp.is_open()) return false;
    if (unary->function == Unary::kSigmoid) return become(node, Unary{Unary::kSilu}, x);
    return unary->function == Unary::kHardSigmoid && is_near(unary->alpha, kSixth) &&
           unary->beta == 0.5F && become(node, Unary{Unary::kHardSwish}, x);
  }

  Rewriter& rewriter_;
  const Graph& graph_;
};

}  // namespace

void fuse_activations(Graph& graph) {
  Rewriter::apply(graph,
                  [](Rewriter& rewriter, Node& node) { ActivationFuser(rewriter).fuse(node); });
}

}  // namespace dunnock
