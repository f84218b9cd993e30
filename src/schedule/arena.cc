#include "schedule/arena.h"

#include <algorithm>
#include <numeric>

#include "core/shape.h"

namespace dunnock {

Arena plan_arena(std::span<const Lifetime> buffers, int64_t alignment) {
  std::vector<size_t> order(buffers.size());
  std::iota(order.begin(), order.end(), 0);
  std::stable_sort(order.begin(), order.end(),
                   [&](size_t a, size_t b) { return buffers[a].bytes > buffers[b].bytes; });

  int steps = 0;
  for (const Lifetime& buffer : buffers) steps = std::max(steps, buffer.last + 1);
  // Listing what is placed by step keeps the work in proportion to the lifetimes.
  std::vector<std::vector<size_t>> placed_at(steps);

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

}  // namespace dunnock
