#include "schedule/arena.h"

#include <algorithm>
#include <map>
#include <numeric>
#include <set>

#include "core/shape.h"

namespace dunnock {
namespace {

constexpr int kMostLiveBuffers = 256;

int step_total(std::span<const Lifetime> buffers) {
  int steps = 0;
  for (const Lifetime& buffer : buffers) steps = std::max(steps, buffer.last + 1);
  return steps;
}

/// The free parts of an endless arena. Neighbours are always joined.
class Gaps {
 public:
  Gaps() { add(0, INT64_MAX); }

  /// From the start of the smallest gap that is large enough.
  int64_t take(int64_t bytes) {
    const auto [size, offset] = *by_size_.lower_bound({bytes, 0});
    remove(offset);
    if (size > bytes) add(offset + bytes, size - bytes);
    return offset;
  }

  void give_back(int64_t offset, int64_t bytes) {
    if (sizes_.contains(offset + bytes)) bytes += remove(offset + bytes);
    if (const auto after = sizes_.lower_bound(offset); after != sizes_.begin()) {
      const auto [start, size] = *std::prev(after);
      if (start + size == offset) bytes += remove(offset = start);
    }
    add(offset, bytes);
  }

 private:
  void add(int64_t offset, int64_t bytes) {
    sizes_[offset] = bytes;
    by_size_.emplace(bytes, offset);
  }

  int64_t remove(int64_t offset) {
    const int64_t bytes = sizes_.extract(offset).mapped();
    by_size_.erase({bytes, offset});
    return bytes;
  }

  /// By offset.
  std::map<int64_t, int64_t> sizes_;
  std::set<std::pair<int64_t, int64_t>> by_size_;
};

Arena in_order_of_time(std::span<const Lifetime> buffers, int64_t alignment) {
  std::vector<std::vector<size_t>> born(step_total(buffers));
  std::vector<std::vector<size_t>> dying(born.size());
  for (size_t index = 0; index < buffers.size(); ++index) {
    if (buffers[index].bytes == 0 || buffers[index].last < buffers[index].first) continue;
    born[buffers[index].first].push_back(index);
    dying[buffers[index].last].push_back(index);
  }
  const auto room = [&](size_t index) { return round_up(buffers[index].bytes, alignment); };
  Arena arena{std::vector<int64_t>(buffers.size())};
  Gaps gaps;
  for (size_t step = 0; step < born.size(); ++step) {
    for (const size_t index : born[step]) {
      arena.offsets[index] = gaps.take(room(index));
      arena.bytes = std::max(arena.bytes, arena.offsets[index] + buffers[index].bytes);
    }
    for (const size_t index : dying[step]) gaps.give_back(arena.offsets[index], room(index));
  }
  return arena;
}

Arena largest_first(std::span<const Lifetime> buffers, int64_t alignment) {
  std::vector<size_t> order(buffers.size());
  std::iota(order.begin(), order.end(), 0);
  std::stable_sort(order.begin(), order.end(),
                   [&](size_t a, size_t b) { return buffers[a].bytes > buffers[b].bytes; });

  // Listing what is placed by step keeps the work in proportion to the lifetimes.
  std::vector<std::vector<size_t>> placed_at(step_total(buffers));

  Arena arena{std::vector<int64_t>(buffers.size())};
  std::vector<std::pair<int64_t, int64_t>> taken;
  for (const size_t index : order) {
    const Lifetime& buffer = buffers[index];
    taken.clear();
    for (int step = buffer.first; step <= buffer.last; ++step) {
      for (const size_t other : placed_at[step]) {
        if (step != std::max(buffer.first, buffers[other].first)) continue;
        taken.emplace_back(arena.offsets[other], arena.offsets[other] + buffers[other].bytes);
      }
      placed_at[step].push_back(index);
    }
    std::sort(taken.begin(), taken.end());

    int64_t offset = 0;
    for (const auto& [begin, end] : taken) {
      if (offset + buffer.bytes <= begin) break;
      offset = std::max(offset, round_up(end, alignment));
    }
    arena.offsets[index] = offset;
    arena.bytes = std::max(arena.bytes, offset + buffer.bytes);
  }
  return arena;
}

}  // namespace

bool is_crowded(std::span<const Lifetime> buffers) {
  std::vector<int> live(step_total(buffers) + 1);
  for (const Lifetime& buffer : buffers) {
    if (buffer.last < buffer.first) continue;
    ++live[buffer.first];
    --live[buffer.last + 1];
  }
  std::partial_sum(live.begin(), live.end(), live.begin());
  return std::ranges::max(live) > kMostLiveBuffers;
}

Arena plan_arena(std::span<const Lifetime> buffers, int64_t alignment) {
  return is_crowded(buffers) ? in_order_of_time(buffers, alignment)
                             : largest_first(buffers, alignment);
}

}  // namespace dunnock
