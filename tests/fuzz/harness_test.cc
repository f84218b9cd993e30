// The fuzzers' seeded share. Under the sanitizers it is a test of memory safety too.
#include "tests/fuzz/harness.h"

#include <algorithm>

#include "tests/support/random_cases.h"

namespace dunnock::fuzz {
namespace {

class Reader : public ::testing::TestWithParam<const Harness*> {};

TEST_P(Reader, TakesOrRefusesChangedSeeds) {
  const Harness& harness = *GetParam();
  const Files seeds = harness.seeds();
  // A model that takes indices may refuse the inputs that it is given.
  const auto is_refused = [&](const std::string& seed) { return !accepts(harness, seed); };
  EXPECT_LE(std::ranges::count_if(seeds, is_refused), std::ssize(seeds) / 20);

  const uint64_t rounds = testing::seed_count(500);
  uint64_t taken = 0;
  for (uint64_t round = 0; round < rounds; ++round) {
    Random random(round);
    std::string bytes = seeds[round % seeds.size()];
    for (int64_t left = random.integer(1, 3); left > 0; --left)
      bytes = harness.mutate(bytes, random);
    ASSERT_NO_THROW(taken += accepts(harness, bytes) ? 1 : 0) << "round " << round;
  }
  EXPECT_GT(taken, rounds / 50);
  EXPECT_LT(taken, rounds - rounds / 10);
}

TEST_P(Reader, TakesOrRefusesWhatOnceBrokeIt) {
  const Files files = kept_files("findings", GetParam()->name);
  for (size_t i = 0; i < files.size(); ++i)
    EXPECT_NO_THROW(accepts(*GetParam(), files[i])) << "file " << i;
}

INSTANTIATE_TEST_SUITE_P(Fuzz, Reader, ::testing::ValuesIn(kHarnesses),
                         [](const auto& test) { return std::string(test.param->name); });

}  // namespace
}  // namespace dunnock::fuzz
