#include "dunnock/trainer.h"

#include <cmath>

#include "dunnock/error.h"
#include "dunnock/preprocessing.h"
#include "tests/support/case_builder.h"
#include "workflows/model_state.h"

namespace dunnock::testing {
namespace {

struct TrainerTest : ::testing::Test {
  TrainerTest() {
    CaseBuilder build(3, {.foreign_edges = false, .extreme_channels = false});
    const ValueId hidden = build.dense(build.input({1, 16}), 32, {0, 6});
    model = with_new_classes(model_of(build.finish({build.dense(hidden, 5)}).graph), {"a", "b"});
    for (Tensor& input : inputs) {
      input = Tensor(DType::kInt8, {1, 16});
      for (int8_t& code : input.values<int8_t>())
        code = static_cast<int8_t>(build.integer(-128, 127));
    }
  }

  Model model{nullptr};
  std::array<Tensor, 2> inputs;
};

TEST_F(TrainerTest, SingleStepsLearnTheLabels) {
  Trainer trainer(model);
  trainer.set_rate(0.02F);
  EXPECT_NEAR(trainer.step(inputs[0], 0), std::log(2), 1e-4);
  for (int step = 0; step < 600; ++step) trainer.step(inputs[step % 2], step % 2);
  EXPECT_LT(trainer.step(inputs[1], 1), 0.1);
  const Model learned = trainer.model();
  EXPECT_EQ(learned.preprocessing().classes, (std::vector<std::string>{"a", "b"}));
  for (int label = 0; label < 2; ++label) {
    const Tensor scores = learned.run(inputs[label]);
    EXPECT_GT(scores.get(label), scores.get(1 - label));
  }
}

TEST_F(TrainerTest, ARefusedStepChangesNothing) {
  Trainer trainer(model);
  const std::string untrained = trainer.weights_sha256();
  EXPECT_THROW(trainer.step(inputs[0], 2), Error);
  EXPECT_THROW(trainer.step(inputs[0]), Error);
  EXPECT_THROW(trainer.step(Tensor(DType::kFloat32, {1, 16}), 0), Error);
  EXPECT_THROW(trainer.set_rate(-1), Error);
  EXPECT_EQ(trainer.weights_sha256(), untrained);
  trainer.step(inputs[0], 0);
  EXPECT_NE(trainer.weights_sha256(), untrained);
}

}  // namespace
}  // namespace dunnock::testing
