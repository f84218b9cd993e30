#include "cpu/sharing.h"

#include <map>

#include "cpu/kernels.h"

namespace dunnock::cpu {
namespace {

/// About 25 microseconds. Below that, moving data between cores costs what a second one gains.
constexpr int64_t kOperationsWorthSharing = 200'000;
constexpr int64_t kOperationsWorthSpreading = 1'500'000;
/// For a step whose data is spread already.
constexpr int64_t kOperationsWorthFollowing = 8'000;
/// A byte from another core costs about as much as this many weights from L3.
constexpr int64_t kCrossingCost = 3;

}  // namespace

Sharing::Sharing(const Graph& graph, int threads, int lanes) : threads_(threads) {
  if (threads == 1) return;
  int64_t operations = 0;
  std::map<int64_t, int64_t> excess_weights;
  for (const Node& node : graph.nodes) {
    const Value& output = graph[node.output];
    operations += mac_count(graph, node) / (output.is_quantized() ? 4 * lanes : lanes);
    if ((node.is<Conv>() || node.is<Dense>()) && output.size() > 0) {
      excess_weights[output.size() / output.shape.back()] +=
          graph[node.inputs[1]].size() - kCrossingCost * output.size();
    }
  }
  is_spread_ = operations >= std::max(kOperationsWorthSpreading,
                                      kOperationsWorthFollowing * std::ssize(graph.nodes));
  for (const auto& [pixels, excess] : excess_weights) {
    if (excess > 0) weighty_sizes_.insert(pixels);
  }
}

int Sharing::threads_for(int64_t operations) const {
  return operations >= (is_spread_ ? kOperationsWorthFollowing : kOperationsWorthSharing) ? threads_
                                                                                          : 1;
}

bool Sharing::divides_by_pixels(int64_t pixels, int64_t blocks) const {
  if (blocks < 2 * threads_) return pixels >= kEvenRun * threads_;
  return pixels >= 4 * kEvenRun * threads_ && !weighty_sizes_.contains(pixels);
}

}  // namespace dunnock::cpu
