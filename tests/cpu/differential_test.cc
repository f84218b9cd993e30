#include "tests/cpu/differential.h"

#include <thread>

#include "core/random.h"
#include "cpu/engine.h"
#include "graph/reference.h"

namespace dunnock::testing {
namespace {

class Operator : public ::testing::TestWithParam<std::string_view> {};

TEST_P(Operator, Int8GivesTheReferenceBytes) {
  for (uint64_t seed = 0; seed < seed_count(100); ++seed) {
    ASSERT_TRUE(engine_agrees(random_operator(GetParam(), seed))) << "seed " << seed;
  }
}

TEST_P(Operator, FloatIsWithinTheTolerance) {
  for (uint64_t seed = 0; seed < seed_count(60); ++seed) {
    ASSERT_TRUE(engine_agrees(random_operator(GetParam(), seed, {.quantized = false})))
        << "seed " << seed;
  }
}

INSTANTIATE_TEST_SUITE_P(Random, Operator, ::testing::ValuesIn(kOperatorFamilies),
                         [](const auto& test) { return std::string(test.param); });

TEST(Selection, AgreesWithTheReference) {
  for (const std::string_view family : kSelectionFamilies) {
    for (uint64_t seed = 0; seed < seed_count(30); ++seed)
      ASSERT_TRUE(engine_agrees(random_selection(family, seed))) << family << " seed " << seed;
  }
}

TEST(Network, Int8GivesTheReferenceBytes) {
  for (uint64_t seed = 0; seed < seed_count(80); ++seed) {
    ASSERT_TRUE(engine_agrees(random_network(seed))) << "seed " << seed;
  }
}

TEST(Network, FloatIsWithinTheTolerance) {
  for (uint64_t seed = 0; seed < seed_count(40); ++seed) {
    ASSERT_TRUE(engine_agrees(random_network(seed, {.quantized = false}))) << "seed " << seed;
  }
}

/// `count` samples, each the case's own with its elements in another order.
Tensor batch_like(const Tensor& sample, int64_t count, Random& random) {
  Shape shape = sample.shape();
  shape[0] = count;
  Tensor batch(sample.dtype(), shape);
  for (int64_t i = 0; i < batch.size(); ++i) {
    batch.set(i, sample.get(random.integer(0, sample.size() - 1)));
  }
  return batch;
}

void expect_any_batch_runs(int threads) {
  for (uint64_t seed = 0; seed < seed_count(10); ++seed) {
    const Case test =
        random_network(seed, {.quantized = seed % 3 != 0, .max_batch = 1, .max_elements = 3000});
    Random random(seed);
    const std::vector inputs = {batch_like(test.inputs[0], random.integer(2, 9), random)};
    const std::vector<Tensor> expected =
        run_reference(with_batch(test.graph, inputs[0].shape()[0]), inputs);
    for (const Isa isa : available_isas()) {
      ASSERT_TRUE(agree(expected, cpu::Engine(test.graph, {isa, threads}).run(inputs)))
          << "seed " << seed << " on " << name_of(isa);
    }
  }
}

TEST(Network, RunsABatchOfAnySize) { expect_any_batch_runs(1); }

TEST(Threads, ShareABatch) { expect_any_batch_runs(3); }

TEST(Threads, ShareOneLargeSample) {
  for (uint64_t seed = 0; seed < seed_count(6); ++seed) {
    const CaseOptions large = {.quantized = seed % 3 != 0, .max_size = 112, .max_elements = 80'000};
    ASSERT_TRUE(engine_agrees(random_network(seed, large), 2 + seed % 3)) << "seed " << seed;
  }
}

TEST(Threads, CallOneEngineAtOnce) {
  Case test = random_network(1, {.max_batch = 1});
  test.graph.has_free_batch = true;
  const cpu::Engine engine(test.graph, {.threads = 2});
  std::vector<std::jthread> callers;
  for (int64_t batch = 1; batch <= 4; ++batch) {
    callers.emplace_back([&, batch] {
      Random random(batch);
      const std::vector inputs = {batch_like(test.inputs[0], 1 + batch / 2, random)};
      const std::vector<Tensor> expected =
          run_reference(with_batch(test.graph, inputs[0].shape()[0]), inputs);
      for (int run = 0; run < 10; ++run) EXPECT_TRUE(agree(expected, engine.run(inputs)));
    });
  }
}

}  // namespace
}  // namespace dunnock::testing
