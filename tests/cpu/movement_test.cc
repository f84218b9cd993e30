// The engine copies once for a whole chain of nodes that only move values.

#include <algorithm>
#include <numeric>

#include "cpu/engine.h"
#include "tests/cpu/differential.h"
#include "tests/support/case_builder.h"

namespace dunnock::testing {
namespace {

/// Splits one axis in two, or joins two neighbours.
Shape regrouped(CaseBuilder& builder, Shape shape) {
  const int64_t axis = builder.integer(0, std::ssize(shape) - 1);
  if (axis > 0 && (shape.size() == 5 || builder.chance(0.5))) {
    shape[axis - 1] *= shape[axis];
    shape.erase(shape.begin() + axis);
  } else if (shape.size() < 5) {
    int64_t factor = builder.integer(1, shape[axis]);
    while (shape[axis] % factor != 0) --factor;
    shape[axis] /= factor;
    shape.insert(shape.begin() + axis + builder.integer(0, 1), factor);
  }
  return shape;
}

ValueId some_movement(CaseBuilder& builder, ValueId x) {
  const Shape shape = builder.shape(x);
  const auto rank = static_cast<int>(shape.size());
  const int axis = builder.chance(0.5) ? rank - 1 : static_cast<int>(builder.integer(0, rank - 1));
  const int64_t size = shape[axis];
  const Encoding encoding = builder.graph[x].encoding;
  const auto move = [&](Op op, std::vector<ValueId> inputs) {
    return builder.node(std::move(op), std::move(inputs), {}, encoding);
  };
  const int64_t start = builder.integer(0, size / 2);
  switch (builder.integer(0, builder.graph[x].size() > 8000 ? 3 : 6)) {
    case 0:
    case 1:
      return move(Reshape{regrouped(builder, shape)}, {x});
    case 2: {
      std::vector<int> permutation(rank);
      std::iota(permutation.begin(), permutation.end(), 0);
      std::swap(permutation[axis], permutation[builder.integer(0, rank - 1)]);
      return move(Transpose{permutation}, {x});
    }
    case 3: {
      const int64_t step = builder.integer(1, 2);
      return move(Slice{axis, start, ceil_div(size - start, step), step}, {x});
    }
    case 4: {
      std::vector<int64_t> indices(builder.integer(size / 2 + 1, 2 * size));
      for (int64_t& index : indices) index = builder.integer(0, size - 1);
      return move(Gather{axis, indices}, {x});
    }
    case 5: {
      const ValueId other = move(Unary{Unary::kNeg}, {move(Slice{axis, start, size - start}, {x})});
      return move(Concat{axis}, {other, x, other});
    }
    default: {
      Pad pad{Shape(rank), Shape(rank)};
      pad.before[axis] = start;
      pad.after[builder.integer(0, rank - 1)] = 1;
      return move(pad, {x});
    }
  }
}

TEST(Movement, ChainsGiveTheReferenceValues) {
  for (uint64_t seed = 0; seed < seed_count(150); ++seed) {
    CaseBuilder builder(seed, {.quantized = seed % 2 == 0, .max_elements = 3000});
    ValueId x = builder.input(builder.some_image(3));
    x = builder.conv(x, builder.some_channels());
    std::vector<ValueId> outputs;
    for (int64_t count = builder.integer(2, 7); count > 0; --count) {
      x = some_movement(builder, x);
      if (builder.chance(0.15)) outputs.push_back(x);
    }
    outputs.push_back(builder.node(Binary{Binary::kMax}, {x, x}));
    ASSERT_TRUE(engine_agrees(builder.finish(outputs))) << "seed " << seed;
  }
}

TEST(Movement, AShuffleBetweenLayersIsOneCopy) {
  CaseBuilder builder(0, {.quantized = false});
  const ValueId input = builder.input({1, 9, 9, 3});
  const ValueId left = builder.conv(input, 58);
  ValueId x = builder.node(Concat{3}, {left, builder.conv(input, 58)});
  for (const Op& op : {Op(Reshape{{9, 9, 2, 58}}), Op(Transpose{{0, 1, 3, 2}}),
                       Op(Reshape{{1, 9, 9, 116}}), Op(Slice{3, 58, 58})}) {
    x = builder.node(op, {x});
  }
  const Case test = builder.finish({builder.conv(x, 4)});
  EXPECT_TRUE(engine_agrees(test));
  const std::vector<cpu::StepInfo> steps = cpu::Engine(test.graph).steps();
  EXPECT_EQ(std::count_if(steps.begin(), steps.end(),
                          [](const cpu::StepInfo& step) { return step.kernel == "copy"; }),
            1);
}

}  // namespace
}  // namespace dunnock::testing
