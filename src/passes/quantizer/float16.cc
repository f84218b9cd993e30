#include "passes/quantizer/float16.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <optional>

#include "passes/traits.h"

namespace dunnock {
namespace {

constexpr double kLeastNormalHalf = 0x1p-14;
/// Twice what rounding costs within the normal range.
constexpr double kMostRelativeError = 0x1p-10;

/// Rounds `weights` into `halves`, and says whether that has harmed them.
std::optional<Unfit> round_to_halves(std::span<const float> weights, Tensor& halves, int node) {
  Unfit unfit{node, 0, std::ssize(weights), 0};
  int64_t too_small = 0;
  double signal = 0;
  double noise = 0;
  for (int64_t i = 0; i < unfit.total; ++i) {
    const double weight = weights[i];
    halves.set(i, weight);
    const double error = halves.get(i) - weight;
    unfit.count += std::isinf(error) ? 1 : 0;
    unfit.largest = std::max(unfit.largest, std::abs(weight));
    too_small += weight != 0 && std::abs(weight) < kLeastNormalHalf ? 1 : 0;
    signal += weight * weight;
    noise += error * error;
  }
  if (std::sqrt(noise) <= kMostRelativeError * std::sqrt(signal)) return std::nullopt;
  if (unfit.count == 0) unfit.count = too_small;
  return unfit;
}

std::span<ValueId> factors_of(const Graph& graph, Node& node) {
  if (is_embedding(graph, node)) return std::span(node.inputs).first(1);
  if (node.is<Recurrent>()) return std::span(node.inputs).subspan(Recurrent::kInputWeights, 2);
  const size_t count = has_weights(node) || node.is<MatMul>() ? 2 : 0;
  return std::span(node.inputs).first(count);
}

}  // namespace

std::vector<Unfit> store_weights_as_float16(Graph& graph, const std::set<int>& kept) {
  std::vector<Unfit> unfit;
  // Layers that share their weights go on sharing.
  std::map<ValueId, ValueId> stored;
  for (int node = 0; node < std::ssize(graph.nodes); ++node) {
    if (kept.contains(node)) continue;
    for (ValueId& id : factors_of(graph, graph.nodes[node])) {
      if (!graph[id].is_constant() || !is_float32(graph[id])) continue;
      const auto [entry, is_new] = stored.try_emplace(id, id);
      if (is_new) {
        Tensor halves(DType::kFloat16, graph[id].shape);
        if (const auto harm = round_to_halves(graph[id].constant->values<float>(), halves, node)) {
          unfit.push_back(*harm);
        } else {
          entry->second = graph.add_constant(graph[id].name, std::move(halves));
        }
      }
      id = entry->second;
    }
  }
  return unfit;
}

}  // namespace dunnock
