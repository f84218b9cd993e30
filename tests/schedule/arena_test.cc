#include "schedule/arena.h"

#include <gtest/gtest.h>

#include "core/random.h"

namespace dunnock {
namespace {

TEST(Arena, ReusesWhatIsNoLongerLive) {
  const std::vector<Lifetime> chain = {{100, 0, 1}, {60, 1, 2}, {100, 2, 3}, {60, 3, 4}};
  EXPECT_EQ(plan_arena(chain, 4).bytes, 160);
}

TEST(Arena, ReusesMemoryInACrowd) {
  std::vector<Lifetime> crowd(100'000);
  for (int step = 0; step < 100'000; ++step) crowd[step] = {32, step, step + 49'999};
  EXPECT_EQ(plan_arena(crowd, 16).bytes, 32 * 50'000);
}

TEST(Arena, KeepsLiveBuffersApart) {
  Random random(1);
  for (int trial = 0; trial < 200; ++trial) {
    std::vector<Lifetime> buffers(trial < 5 ? 1500 : random.integer(1, 40));
    for (Lifetime& buffer : buffers) {
      const auto first = static_cast<int>(random.integer(0, 20));
      buffer = {random.integer(1, 500), first, first + static_cast<int>(random.integer(0, 8))};
    }
    ASSERT_EQ(is_crowded(buffers), trial < 5);
    const Arena arena = plan_arena(buffers, 16);
    const auto end = [&](size_t i) { return arena.offsets[i] + buffers[i].bytes; };
    for (size_t a = 0; a < buffers.size(); ++a) {
      ASSERT_EQ(arena.offsets[a] % 16, 0);
      ASSERT_LE(end(a), arena.bytes);
      for (size_t b = 0; b < a; ++b) {
        const bool meet =
            buffers[a].first <= buffers[b].last && buffers[b].first <= buffers[a].last;
        ASSERT_FALSE(meet && arena.offsets[a] < end(b) && arena.offsets[b] < end(a))
            << "trial " << trial;
      }
    }
  }
}

}  // namespace
}  // namespace dunnock
