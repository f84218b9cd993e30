#include <cmath>
#include <numeric>

#include "tests/support/case_builder.h"

namespace dunnock::testing {
namespace {

constexpr Interval kPositive = {0.25, 3};

/// An image, or a tensor of one to five axes.
Shape some_shape(CaseBuilder& build) {
  if (build.chance(0.5)) return build.some_image(build.some_channels());
  Shape shape = {build.some_channels()};
  for (int64_t axes = build.integer(0, 4); axes > 0; --axes) {
    const int64_t room = build.options.max_elements / element_count(shape);
    shape.push_back(build.integer(1, std::clamp<int64_t>(room, 1, 9)));
  }
  std::reverse(shape.begin(), shape.end());
  if (build.chance(0.3)) build.random.shuffle(shape);
  return shape;
}

int some_axis(CaseBuilder& build, const Shape& shape) {
  return build.chance(0.4) ? shape.size() - 1 : build.integer(0, std::ssize(shape) - 1);
}

/// A shape that broadcasts to `shape`.
Shape some_broadcast(CaseBuilder& build, Shape shape) {
  if (build.chance(0.3)) return shape.empty() || build.chance(0.3) ? Shape{} : Shape{shape.back()};
  for (int64_t& size : shape) size = build.chance(0.5) ? 1 : size;
  return shape;
}

/// Floats on the boundaries between codes, next to them, and past every code.
Tensor floats_to_quantize(CaseBuilder& build, const Shape& shape, const Encoding& encoding) {
  Tensor tensor = build.some_values(shape, {-3, 3});
  for (float& value : tensor.values<float>()) {
    if (build.chance(0.5)) continue;
    const float tie = (build.integer(-260, 260) + 0.5F) * encoding.scale();
    value = build.pick({tie, tie, std::nextafter(tie, 1e9F), std::nextafter(tie, -1e9F)});
    if (build.chance(0.02)) value = build.pick({1e30F, -1e30F, INFINITY, -INFINITY, NAN, -0.0F});
  }
  return tensor;
}

ValueId identity_case(CaseBuilder& build) {
  const Shape shape = some_shape(build);
  const Clamp clamp = build.some_clamp();
  if (!build.options.quantized || !build.options.foreign_edges || build.chance(0.25)) {
    return build.node(Identity{}, {build.input(shape)}, clamp);
  }
  const auto some_encoding = [&] {
    const Encoding encoding = build.encoding_for({-build.random.real(0, 2), 2});
    return build.chance(0.3) ? as_uint8(encoding) : encoding;
  };
  const Encoding encoding = some_encoding();
  if (build.chance(0.4)) {
    const ValueId x = build.input(floats_to_quantize(build, shape, encoding), {});
    return build.node(Identity{}, {x}, clamp, encoding);
  }
  const ValueId x = build.input(quantized(build.some_values(shape, {}), encoding), encoding);
  return build.node(Identity{}, {x}, clamp, build.chance(0.5) ? Encoding{} : some_encoding());
}

/// A function whose results are numbers.
template <typename Operator>
Operator some_arithmetic(CaseBuilder& build) {
  std::vector<Operator> ops = Operator::all();
  std::erase_if(ops, [](const auto& op) { return op.facts().kind == FunctionFacts::kPredicate; });
  return ops[build.integer(0, std::ssize(ops) - 1)];
}

/// Where the function is finite and not too steep.
Interval domain_of(const Unary& op) {
  if (op.function == Unary::kExp || op.facts().kind != FunctionFacts::kUnbounded) return {-6, 6};
  if (!std::isfinite(op.apply(0.5).rounded())) return {1.2, 4};
  return std::isfinite(op.apply(2).rounded()) && op.function != Unary::kTan ? kPositive
                                                                            : Interval{-0.9, 0.9};
}

ValueId unary_case(CaseBuilder& build) {
  auto op = some_arithmetic<Unary>(build);
  if (op.function == Unary::kElu || op.function == Unary::kLeakyRelu) {
    op.alpha = build.pick({0.01F, 0.5F, 1.0F});
  }
  if (op.function == Unary::kHardSigmoid) op = {op.function, build.pick({0.2F, 1.0F / 6}), 0.5F};
  const ValueId x = build.input(some_shape(build), domain_of(op));
  return build.node(op, {x}, build.chance(0.2) ? build.some_clamp() : Clamp{});
}

ValueId binary_case(CaseBuilder& build) {
  const Binary op = build.chance(0.5)
                        ? Binary{build.pick({Binary::kAdd, Binary::kAdd, Binary::kMul})}
                        : some_arithmetic<Binary>(build);
  const bool divides = op.facts().kind == FunctionFacts::kUnbounded && op.function != Binary::kPow;
  const Shape whole = some_shape(build);
  const std::array shapes = {build.chance(0.8) ? whole : some_broadcast(build, whole),
                             build.chance(0.5) ? whole : some_broadcast(build, whole)};
  const std::array intervals = {op.function == Binary::kPow ? kPositive : Interval{},
                                divides ? kPositive : Interval{}};
  const int constant_side = build.pick({-1, -1, -1, -1, 0, 1, 1});
  std::vector<ValueId> inputs(2);
  for (const int side : {0, 1}) {
    inputs[side] = side == constant_side ? build.constant(shapes[side], intervals[side])
                                         : build.input(shapes[side], intervals[side]);
  }
  if (constant_side < 0 && !divides && build.chance(0.05)) {
    build.graph.inputs.pop_back();
    inputs[1] = inputs[0];
  }
  return build.node(op, inputs, build.some_clamp());
}

ValueId conv_case(CaseBuilder& build) {
  const int64_t groups = build.pick({1, 1, 1, 1, 2, 3, 4});
  const auto per_group = [&] { return ceil_div(build.some_channels(), groups); };
  const int64_t channels = groups * (build.chance(0.35) ? build.integer(1, 4) : per_group());
  const int64_t outputs = groups * per_group();
  Shape shape = build.some_image(std::max(channels, outputs));
  shape.back() = channels;
  const ValueId x = build.input(shape);
  const Window window = build.some_window(x);
  return build.conv(x, outputs, window, groups, build.some_clamp());
}

ValueId pointwise_case(CaseBuilder& build) {
  const auto wide = [&] {
    const int64_t factor = build.pick({1, 1, 1, 3, 6});
    return factor * build.some_channels();
  };
  const std::array channels = {wide(), wide()};
  Shape shape = build.some_image(std::max(channels[0], channels[1]));
  shape.back() = channels[0];
  const ValueId x = build.input(shape);
  const Slide slide{.stride = build.pick({1, 1, 1, 1, 2})};
  return build.conv(x, channels[1], {slide, slide}, 1, build.some_clamp());
}

ValueId depthwise_case(CaseBuilder& build) {
  const int64_t multiplier = build.pick({1, 1, 1, 1, 1, 1, 2, 3, 8});
  const int64_t channels = ceil_div(build.some_channels(), multiplier);
  Shape shape = build.some_image(channels * multiplier);
  shape.back() = channels;
  const ValueId x = build.input(shape);
  const Window window = build.some_window(x);
  return build.conv(x, channels * multiplier, window, channels, build.some_clamp());
}

ValueId dense_case(CaseBuilder& build) {
  Shape shape = {build.integer(1, build.options.max_batch)};
  if (build.chance(0.3)) shape.push_back(build.integer(1, 20));
  shape.push_back(build.chance(0.3) ? build.integer(1, 1100) : build.some_channels());
  const ValueId x = build.input(shape);
  const int64_t outputs = build.chance(0.2) ? build.integer(1, 200) : build.some_channels();
  return build.dense(x, outputs, build.some_clamp());
}

/// Small enough that the layer does not magnify errors.
ValueId gate_weights(CaseBuilder& build, const Shape& shape) {
  const double size = 1.5 / std::sqrt(shape[1]);
  Encoding encoding;
  if (build.options.quantized) {
    encoding = {DType::kInt8, {}, std::vector<int32_t>(build.chance(0.7) ? shape[0] : 1)};
    while (encoding.scales.size() < encoding.zero_points.size())
      encoding.scales.push_back(static_cast<float>(size / build.random.real(80, 140)));
  }
  return build.graph.add_constant(
      "weights", quantized(build.some_values(shape, {-size, size}), encoding), encoding);
}

ValueId recurrent_case(CaseBuilder& build) {
  const bool is_integer = build.options.quantized;
  Recurrent op{static_cast<Recurrent::Cell>(
      build.integer(0, is_integer ? Recurrent::kTanh : Recurrent::kRelu))};
  const bool has_cell = op.cell == Recurrent::kLstm;
  if (build.chance(0.4))
    op.yield = has_cell && build.chance(0.5) ? Recurrent::kLastCell : Recurrent::kLastHidden;
  op.is_reversed = build.chance(0.3);
  if (has_cell && build.chance(0.3)) op.cell_limit = 8;
  const int64_t batch =
      build.chance(0.15) ? build.integer(4, 19) : build.integer(1, build.options.max_batch);
  const Shape steps = {batch, build.integer(1, batch > 3 ? 3 : 20), build.integer(1, 21)};
  const int64_t units = build.integer(1, 35);
  const int64_t rows = op.gates() * units;

  std::vector<ValueId> inputs = {
      build.input(steps), gate_weights(build, {rows, steps[2]}), gate_weights(build, {rows, units}),
      build.graph.add_constant("bias", build.some_values({2, rows}, {-0.5, 0.5}))};
  for (const double size : {1, 10}) {
    if (size > 1 && !has_cell) break;
    Tensor state = build.some_values({build.pick({batch, int64_t{1}}), units}, {-size, size});
    inputs.push_back(build.chance(0.5) ? build.input(std::move(state), {})
                                       : build.graph.add_constant("state", std::move(state)));
  }
  const double reach = op.yield == Recurrent::kLastCell ? 8 : 0.9;
  return build.node(
      op, inputs, {},
      is_integer && build.chance(0.8) ? build.encoding_for({-reach, reach}) : Encoding{});
}

ValueId matmul_case(CaseBuilder& build) {
  Shape a(build.integer(0, 2));
  for (int64_t& size : a) size = build.integer(1, 3);
  Shape b = build.chance(0.5) ? a : some_broadcast(build, a);
  if (build.chance(0.3)) std::swap(a, b);
  const int64_t depth = build.some_channels();
  a.insert(a.end(), {build.integer(1, 20), depth});
  b.insert(b.end(), {depth, build.some_channels()});
  const std::vector inputs = {build.input(a),
                              build.chance(0.2) ? build.constant(b) : build.input(b)};
  return build.node(MatMul{}, inputs, build.some_clamp());
}

ValueId pool_case(CaseBuilder& build) {
  return build.pool(build.input(build.some_image(build.some_channels())));
}

ValueId reduce_case(CaseBuilder& build) {
  const Shape shape = some_shape(build);
  Reduce op{build.pick({Reduction::kMean, Reduction::kMean, Reduction::kMean, Reduction::kSum,
                        Reduction::kMax, Reduction::kMin})};
  const int surely = some_axis(build, shape);
  for (int axis = 0; axis < std::ssize(shape); ++axis) {
    if (axis == surely || build.chance(0.3)) op.axes.push_back(axis);
  }
  if (shape.size() == 4 && build.chance(0.6)) op.axes = {1, 2};
  const ValueId x = build.input(shape);
  return op.reduction == Reduction::kSum ? build.node(op, {x}) : build.moved(op, {x});
}

ValueId softmax_case(CaseBuilder& build) {
  const double reach = build.pick({1, 8, 100});
  const ValueId x = build.input(some_shape(build), {-reach, reach});
  return build.softmax(x, some_axis(build, build.shape(x)));
}

ValueId reshape_case(CaseBuilder& build) {
  Shape shape = some_shape(build);
  const ValueId x = build.input(shape);
  build.random.shuffle(shape);
  shape.resize(build.integer(1, std::ssize(shape)));
  shape[0] = -1;
  return build.moved(Reshape{shape}, {x});
}

ValueId transpose_case(CaseBuilder& build) {
  const ValueId x = build.input(some_shape(build));
  std::vector<int> order(build.shape(x).size());
  std::iota(order.begin(), order.end(), 0);
  build.random.shuffle(order);
  if (order.size() == 4 && build.chance(0.5)) {
    order = build.pick<std::vector<int>>({{0, 2, 3, 1}, {0, 3, 1, 2}});
  }
  return build.moved(Transpose{order}, {x});
}

ValueId slice_case(CaseBuilder& build) {
  const Shape shape = some_shape(build);
  Slice op{.axis = some_axis(build, shape), .step = build.pick({1, 1, 1, 2, 3, -1, -2})};
  op.start = build.integer(0, shape[op.axis] - 1);
  const int64_t room = op.step > 0 ? shape[op.axis] - 1 - op.start : op.start;
  op.count = 1 + build.integer(0, room / std::abs(op.step));
  return build.moved(op, {build.input(shape)});
}

ValueId gather_case(CaseBuilder& build) {
  const Shape shape = some_shape(build);
  Gather op{some_axis(build, shape)};
  op.indices.resize(build.integer(1, 2 * shape[op.axis]));
  for (int64_t& index : op.indices) index = build.integer(0, shape[op.axis] - 1);
  if (build.chance(0.5)) std::sort(op.indices.begin(), op.indices.end());
  return build.moved(op, {build.input(shape)});
}

ValueId concat_case(CaseBuilder& build) {
  Shape shape = some_shape(build);
  const int axis = some_axis(build, shape);
  std::vector inputs = {build.input(shape)};
  const Encoding first = build.graph[inputs[0]].encoding;
  for (int64_t more = build.pick({0, 1, 1, 1, 2, 3}); more > 0; --more) {
    shape[axis] = build.integer(1, shape[axis] + 1);
    if (build.chance(0.4)) {
      inputs.push_back(build.input(quantized(build.some_values(shape, {}), first), first));
    } else {
      inputs.push_back(build.chance(0.2) ? build.constant(shape) : build.input(shape));
    }
  }
  return build.moved(Concat{axis}, inputs);
}

ValueId pad_case(CaseBuilder& build) {
  const Shape shape = some_shape(build);
  Pad op{.value = build.pick({0.0F, 0.0F, 0.0F, 0.7F, -3.0F})};
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    const int64_t most = build.pick({0, 1, 3});
    op.before.push_back(build.integer(0, most));
    op.after.push_back(build.integer(0, most));
  }
  return build.moved(op, {build.input(shape)});
}

/// An input of plain integers or bools.
ValueId integer_input(CaseBuilder& build, DType dtype, const Shape& shape, int64_t lowest,
                      int64_t highest) {
  Tensor tensor(dtype, shape);
  for (int64_t i = 0; i < tensor.size(); ++i)
    tensor.set(i, static_cast<double>(build.integer(lowest, highest)));
  return build.input(std::move(tensor), {dtype});
}

ValueId index_input(CaseBuilder& build, const Shape& shape, int64_t size) {
  return integer_input(build, build.pick({DType::kInt32, DType::kInt64}), shape, -size, size - 1);
}

ValueId select_case(CaseBuilder& build) {
  const Shape shape = some_shape(build);
  const ValueId x = build.input(shape);
  const ValueId y = build.input(some_broadcast(build, shape));
  const ValueId condition =
      build.chance(0.5) ? integer_input(build, DType::kBool, some_broadcast(build, shape), 0, 1)
                        : build.node(Binary{Binary::kLess}, {x, y}, {}, Encoding{DType::kBool});
  const ValueId other = build.chance(0.5) ? y : build.constant(some_broadcast(build, shape));
  return build.node(Select{}, {condition, x, other}, {}, Encoding{});
}

ValueId lookup_case(CaseBuilder& build) {
  const Shape shape = some_shape(build);
  const int axis = some_axis(build, shape);
  const ValueId table = build.chance(0.5) ? build.constant(shape) : build.input(shape);
  const ValueId indices = index_input(build, {2, build.integer(1, 3)}, shape[axis]);
  return build.node(Lookup{axis}, {table, indices}, {}, Encoding{});
}

ValueId scatter_case(CaseBuilder& build) {
  Shape shape = some_shape(build);
  const ValueId table = build.input(shape);
  const Scatter op{static_cast<Scatter::Merge>(build.integer(0, Scatter::kMin))};
  // Other runtimes replace a row that is named twice in any order.
  const int64_t count = op.merge == Scatter::kReplace ? 1 : 3;
  const ValueId indices = integer_input(build, DType::kInt64, {count}, -shape[0], shape[0] - 1);
  shape[0] = count;
  return build.node(op, {table, indices, build.input(shape)}, {}, Encoding{});
}

ValueId top_indices_case(CaseBuilder& build) {
  const Shape shape = some_shape(build);
  const int axis = some_axis(build, shape);
  const TopIndices op{axis, build.chance(0.5) ? 1 : build.integer(1, shape[axis]),
                      build.chance(0.5)};
  return build.node(op, {build.input(shape)}, {}, Encoding{DType::kInt64});
}

ValueId integer_case(CaseBuilder& build) {
  const Shape shape = some_shape(build);
  const DType dtype = build.pick({DType::kInt32, DType::kInt64});
  const ValueId a = integer_input(build, dtype, shape, -1000, 1000);
  const ValueId b = integer_input(build, dtype, some_broadcast(build, shape), 1, 30);
  const Binary op{build.pick({Binary::kAdd, Binary::kDiv, Binary::kMod, Binary::kMul})};
  const ValueId result = build.node(op, {a, b}, {}, Encoding{dtype});
  const ValueId joined =
      build.node(Concat{some_axis(build, shape)}, {result, a}, {}, Encoding{dtype});
  return build.node(Identity{}, {joined}, {},
                    Encoding{build.pick({DType::kFloat32, DType::kInt32})});
}

}  // namespace

Case random_selection(std::string_view family, uint64_t seed) {
  // In the order of kSelectionFamilies.
  constexpr std::array kCases = {select_case, lookup_case, scatter_case, top_indices_case,
                                 integer_case};
  static_assert(kCases.size() == kSelectionFamilies.size());
  const size_t index = std::ranges::find(kSelectionFamilies, family) - kSelectionFamilies.begin();
  CaseBuilder build(seed * 64 + index, {.quantized = false, .max_elements = 2000});
  return build.finish({kCases.at(index)(build)});
}

Case random_operator(std::string_view family, uint64_t seed, const CaseOptions& options) {
  // In the order of kOperatorFamilies.
  constexpr std::array kCases = {
      identity_case,  unary_case,  binary_case, conv_case,   pointwise_case, depthwise_case,
      dense_case,     matmul_case, pool_case,   reduce_case, softmax_case,   reshape_case,
      transpose_case, slice_case,  gather_case, concat_case, pad_case,       recurrent_case};
  static_assert(kCases.size() == kOperatorFamilies.size());
  static_assert(kCases.size() + kSelectionFamilies.size() == std::variant_size_v<Op> + 3,
                "a new operator needs a family");
  const size_t index = std::find(kOperatorFamilies.begin(), kOperatorFamilies.end(), family) -
                       kOperatorFamilies.begin();
  CaseBuilder build(seed * 64 + index, options);
  return build.finish({kCases.at(index)(build)});
}

}  // namespace dunnock::testing
