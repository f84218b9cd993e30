#include "tests/passes/walk.h"

namespace dunnock::testing {
namespace {

class Fusion : public ::testing::Test {
 protected:
  ValueId binary(Binary::Function function, ValueId a, ValueId b) {
    return builder_.node(Binary{function}, {a, b});
  }
  ValueId number(float value) { return builder_.constant({}, {value, value}); }
  ValueId clip(ValueId x, Clamp clamp) { return builder_.node(Identity{}, {x}, clamp); }
  ValueId ramp(ValueId x) { return clip(binary(Binary::kAdd, x, number(3)), {0, 6}); }
  ValueId conv(ValueId x) { return add_conv(builder_, x, 4, same_3x3()); }
  std::string fused(std::vector<ValueId> outputs) {
    CaseBuilder copy = builder_;
    return operators(normalized(copy.finish(std::move(outputs))));
  }

  CaseBuilder builder_ = float_builder();
  ValueId x_ = builder_.input({1, 4, 4, 4}, {-5, 5});
};

TEST_F(Fusion, ScalesAndShiftsGoIntoTheLayer) {
  ValueId y = binary(Binary::kSub, conv(x_), builder_.constant({4}));
  y = binary(Binary::kDiv, y, builder_.constant({1, 1, 1, 4}, {1, 2}));
  y = binary(Binary::kSub, number(2), binary(Binary::kMul, builder_.constant({4}), y));
  EXPECT_EQ(fused({clip(y, {0, 6})}), "Conv");
}

TEST_F(Fusion, AScaleStaysIfItIsNotForEachChannelOrFollowsAClampOrASharedValue) {
  const ValueId y = conv(x_);
  EXPECT_EQ(fused({binary(Binary::kMul, y, builder_.constant({4, 1}))}), "Conv Mul");
  EXPECT_EQ(fused({binary(Binary::kMul, clip(y, {.min = 0}), builder_.constant({4}))}), "Conv Mul");
  EXPECT_EQ(fused({y, binary(Binary::kMul, y, builder_.constant({4}))}), "Conv Mul");
}

TEST_F(Fusion, AClampPassesAMaxPoolButNotAnAverageOrPadding) {
  const ValueId y = conv(x_);
  const Window window{{2, 2}, {2, 2}};
  const ValueId largest = clip(builder_.node(Pool{Reduction::kMax, window}, {y}), {.min = 0});
  EXPECT_EQ(normalize(CaseBuilder(builder_).finish({largest}).graph).nodes[0].clamp.min, 0);
  EXPECT_EQ(fused({largest}), "Conv MaxPool");
  EXPECT_EQ(fused({clip(builder_.node(Pool{Reduction::kMean, window}, {y}), {.min = 0})}),
            "Conv AveragePool");
  EXPECT_EQ(fused({clip(builder_.node(Pad{{0, 1, 0, 0}, {0, 0, 0, 0}}, {y}), {1, 2})}),
            "Conv Pad Clip");
}

TEST_F(Fusion, ClampsThatDoNotOverlapCompose) {
  EXPECT_EQ(fused({clip(clip(conv(x_), {0, 1}), {2, 3})}), "Conv");
  EXPECT_EQ(fused({binary(Binary::kMin, binary(Binary::kMax, conv(x_), number(0)), number(6))}),
            "Conv");
}

TEST_F(Fusion, OnlyZerosAroundTheImageBecomePadding) {
  EXPECT_EQ(fused({conv(builder_.node(Pad{{0, 0, 1, 0}, {0, 2, 1, 0}}, {x_}))}), "Conv");
  EXPECT_EQ(fused({conv(builder_.node(Pad{{0, 0, 1, 0}, {0, 2, 1, 0}, 1}, {x_}))}), "Pad Conv");
  EXPECT_EQ(fused({conv(builder_.node(Pad{{0, 0, 1, 0}, {0, 0, 0, 1}}, {x_}))}), "Pad Conv");
}

TEST_F(Fusion, SpelledOutActivationsBecomeOneNode) {
  const ValueId sigmoid = builder_.node(Unary{Unary::kSigmoid}, {x_});
  EXPECT_EQ(fused({binary(Binary::kMul, sigmoid, x_)}), "Silu");
  EXPECT_EQ(fused({binary(Binary::kMul, sigmoid, conv(x_))}), "Sigmoid Conv Mul");
  const ValueId gate = binary(Binary::kDiv, ramp(x_), number(6));
  EXPECT_EQ(fused({gate}), "HardSigmoid");
  EXPECT_EQ(fused({binary(Binary::kMul, x_, gate)}), "HardSwish");
  const ValueId product = binary(Binary::kMul, x_, ramp(x_));
  EXPECT_EQ(fused({binary(Binary::kMul, product, number(1.0F / 6))}), "HardSwish");
  EXPECT_EQ(fused({binary(Binary::kDiv, product, number(5))}), "Add Mul Div");
}

}  // namespace
}  // namespace dunnock::testing
