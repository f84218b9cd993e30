#include "cpu/batch_splitter.h"

#include <algorithm>

#include "graph/batch.h"

namespace dunnock::cpu {
namespace {

/// Below this, a batch is done before a second thread could help.
constexpr int64_t kMacsWorthSharing = 4'000'000;
/// A thread's work between two reports of progress, which takes some tens of milliseconds.
constexpr int64_t kMacsInRound = 1'000'000'000;
constexpr int64_t kMostSamplesInRound = 1 << 16;
constexpr int64_t kMostRows = 64;

}  // namespace

BatchSplitter::BatchSplitter(PlanCache& plans, ThreadPool& pool, int threads)
    : plans_(plans), pool_(pool), threads_(threads) {
  for (const Node& node : plans.graph().nodes) {
    macs_ += mac_count(plans.graph(), node);
    has_windows_ |= node.is<Conv>() || node.is<Pool>();
  }
}

bool BatchSplitter::are_samples_independent() {
  std::call_once(independence_found_, [&] {
    are_independent_ = plans_.takes_one_sample() && has_independent_samples(plans_.graph());
  });
  return are_independent_;
}

/// Images go one at a time, which keeps each in the cache. Rows go in dozens, so that they share
/// the loading of weights; only a few sizes occur, since each is a plan with its own copy of those.
int64_t BatchSplitter::piece_size(int64_t samples_left) {
  if (has_windows_ || !are_samples_independent()) return 1;
  return samples_left >= kMostRows ? kMostRows : samples_left >= 8 ? 8 : 1;
}

template <typename Input>
void BatchSplitter::run(std::span<const Input> inputs, std::span<Tensor> outputs, int64_t batch,
                        const Progress& progress) {
  const int64_t samples_each = std::min(kMacsInRound / (macs_ + 1), kMostSamplesInRound);
  const int64_t round = threads_ * kMostRows * (1 + samples_each / kMostRows);
  for (int64_t start = 0; start < batch; start += round) {
    if (start > 0 && progress) progress("running", start, batch);
    run_round(inputs, outputs, batch, start, std::min(round, batch - start));
  }
}

template <typename Input>
void BatchSplitter::run_round(std::span<const Input> inputs, std::span<Tensor> outputs,
                              int64_t batch, int64_t start, int64_t count) {
  const bool is_worth_sharing = macs_ * count >= kMacsWorthSharing;
  const auto shares = static_cast<int>(is_worth_sharing ? std::min<int64_t>(threads_, count) : 1);
  const auto run_share = [&](int share) {
    const int64_t end = start + count * (share + 1) / shares;
    int64_t first = start + count * share / shares;
    while (first < end) {
      const int64_t size = piece_size(end - first);
      plans_.for_batch(size).with_runner([&](Runner& runner) {
        for (; first + size <= end; first += size) {
          runner.bind(inputs, outputs, first, batch);
          runner.run(pool_, 1);
        }
      });
    }
  };
  shares > 1 ? pool_.for_each(shares, run_share) : run_share(0);
}

template void BatchSplitter::run(std::span<const Tensor>, std::span<Tensor>, int64_t,
                                 const Progress&);
template void BatchSplitter::run(std::span<const TensorView>, std::span<Tensor>, int64_t,
                                 const Progress&);

}  // namespace dunnock::cpu
