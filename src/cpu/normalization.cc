#include "cpu/normalization.h"

#include <algorithm>

namespace dunnock::cpu {
namespace {

/// Follows a chain of plain float nodes, each the only reader of the one before.
class FloatChain {
 public:
  FloatChain(const Graph& graph, const Uses& uses, int first)
      : graph_(graph), uses_(uses), next_(first) {}

  /// Takes the next node if it is this operator, and has these inputs if any are given.
  bool take(const Op& op, const std::vector<ValueId>& inputs = {}) {
    if (next_ == Uses::kNone) return false;
    const Node& node = graph_.nodes[next_];
    if (node.op != op || !node.clamp.is_open() || graph_[node.output].encoding != Encoding{} ||
        (!inputs.empty() && node.inputs != inputs))
      return false;
    nodes.push_back(std::exchange(next_, uses_.sole_reader(node.output)));
    return true;
  }

  /// Takes the next node if it is `function` of the last result and a constant for each of `count`
  /// channels, or one for all. Returns those, or nothing.
  std::vector<float> take_with_constant(Binary::Function function, int64_t count) {
    if (next_ == Uses::kNone || !graph_.nodes[next_].is<Binary>()) return {};
    const Node& node = graph_.nodes[next_];
    const Value& other = graph_[node.inputs[node.inputs[0] == result() ? 1 : 0]];
    if (!other.is_constant() || graph_[node.output].shape != graph_[result()].shape ||
        (other.size() != 1 && (other.size() != count || other.shape.back() != count)) ||
        !take(Binary{function}))
      return {};
    const std::vector<double> reals = reals_of(*other.constant, other.encoding);
    std::vector<float> values(count);
    for (int64_t i = 0; i < count; ++i) values[i] = static_cast<float>(reals[i % reals.size()]);
    return values;
  }

  /// Goes on at the first of several readers of the last result.
  void branch() {
    const std::vector<int>& readers = uses_.readers[result()];
    next_ = readers.empty() || uses_.is_output[result()] ? Uses::kNone : readers[0];
  }

  ValueId result() const { return graph_.nodes[nodes.back()].output; }

  std::vector<int> nodes;

 private:
  const Graph& graph_;
  const Uses& uses_;
  int next_;
};

}  // namespace

std::optional<SpelledNormalization> find_normalization(const Graph& graph, const Uses& uses,
                                                       int first) {
  SpelledNormalization found{graph.nodes[first].inputs[0]};
  const Value& input = graph[found.input];
  if (input.shape.empty() || input.encoding != Encoding{}) return std::nullopt;
  const Reduce mean{Reduction::kMean, {static_cast<int>(input.shape.size()) - 1}};
  FloatChain chain(graph, uses, first);
  ValueId centred = found.input;
  found.centres = chain.take(mean);
  if (found.centres) {
    if (!chain.take(Binary{Binary::kSub}, {found.input, chain.result()})) return std::nullopt;
    centred = chain.result();
    // The square reads it twice, and the division once.
    if (uses.readers[centred].size() != 3) return std::nullopt;
    chain.branch();
  }
  if (!chain.take(Binary{Binary::kMul}, {centred, centred}) || !chain.take(mean))
    return std::nullopt;
  const std::vector<float> epsilon = chain.take_with_constant(Binary::kAdd, 1);
  if (epsilon.empty() || !chain.take(Unary{Unary::kSqrt}) ||
      !chain.take(Binary{Binary::kDiv}, {centred, chain.result()}))
    return std::nullopt;

  const int64_t channels = input.shape.back();
  found.epsilon = epsilon[0];
  found.scales = chain.take_with_constant(Binary::kMul, channels);
  found.scales.resize(channels, 1);
  found.shifts = chain.take_with_constant(Binary::kAdd, channels);
  found.shifts.resize(channels, 0);
  found.nodes = std::move(chain.nodes);
  return found;
}

}  // namespace dunnock::cpu
