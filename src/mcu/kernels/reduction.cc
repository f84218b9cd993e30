// Pools, reductions, products of matrices and softmax.

#include <algorithm>
#include <array>
#include <utility>

#include "core/error.h"
#include "mcu/kernels/finish.h"
#include "mcu/kernels/walk.h"

namespace dunnock::mcu {
namespace {

constexpr int64_t kPoolChannelsAtOnce = 4;

bool is_total(Reduction reduction) {
  return reduction == Reduction::kMean || reduction == Reduction::kSum;
}

void use_fold(const Site& site, Reduction reduction, Kernel& kernel) {
  const char* fold = is_total(reduction)            ? "Total"
                     : reduction == Reduction::kMax ? "Greatest"
                                                    : "Least";
  kernel.headers.emplace_back("reduction.h");
  kernel.types.emplace_back("Fold",
                            fmt::format("{}<{}>", fold, site.is_float() ? "float" : "int32_t"));
}

/// Gives a kernel its Fold and its Finish, for each count of values from `least` to `most`.
void fold_values(const Site& site, Reduction reduction, int64_t least, int64_t most,
                 Kernel& kernel) {
  use_fold(site, reduction, kernel);
  const bool divides = site.is_float() ? reduction == Reduction::kMean : is_total(reduction);
  kernel.constants.emplace_back("kLeastCount", divides ? least : 0);
  if (site.is_float()) {
    finish_floats(site, divides ? "FloatDivided<Self>" : "FloatClamped<Self>", kernel);
  } else if (divides) {
    std::vector<Requantization> requantizations;
    std::vector<int64_t> excess;
    for (int64_t count = least; count <= most; ++count) {
      requantizations.push_back(pooling_requantization(site.graph, site.node, count));
      excess.push_back(count * site.input().encoding.zero_point());
    }
    finish_sums(site, requantizations, excess, kernel);
  } else {
    finish_values(site, 0, kernel);
  }
}

Lowering lower_global_pool(const Site& site, Reduction reduction, int64_t pixels) {
  const int64_t channels = site.output().size();
  Kernel kernel{.function = "pool_globally",
                .tensors = {{"Input", site.input_id()}, {"Output", site.node.output}},
                .scratch = {{"Sums", DType::kInt32}},
                .constants = {{"kPixels", pixels}, {"kChannels", channels}},
                .code_bytes = 400};
  use_core(site.core, kernel);
  fold_values(site, reduction, pixels, pixels, kernel);
  return fixed_lowering({{site.input_id()}}, false, {channels * (3 * pixels + 20), 4 * channels},
                        {std::move(kernel)});
}

/// The fewest taps of any window that fall inside the input.
int64_t fewest_taps(const Slide& slide, int64_t input) {
  int64_t fewest = slide.size;
  for (int64_t output = 0; output < slide.output_size(input); ++output) {
    int64_t inside = 0;
    for (int64_t tap = 0; tap < slide.size; ++tap) {
      inside += slide.position(output, tap) >= 0 && slide.position(output, tap) < input ? 1 : 0;
    }
    fewest = std::min(fewest, inside);
  }
  return fewest;
}

/// Ends `outer` in a reduction over all that `inner` reaches.
Lowering lower_nested(const Site& site, Walk outer, const Walk& inner) {
  outer.end = "Reduced<Self>";
  outer.kernel.types.emplace_back("Inner", loops_type(inner));
  outer.kernel.code_bytes += 100 * std::ssize(inner.output.shape);
  outer.instructions = 20 + 5 * element_count(inner.output.shape);
  return lower_walks(site, {outer});
}

/// The matrices of one input of a product, repeated to the output's shape, for a walk that stands
/// at the first element of each sum.
Walked factor_of_product(const Site& site, size_t index) {
  const ValueId id = site.operand(index);
  const Shape shape = site.graph[id].shape;
  const Shape output = site.output().shape;
  Shape repeated = output;
  std::copy(shape.end() - 2, shape.end(), repeated.end() - 2);
  StridedView view = StridedView::broadcast(shape, repeated);
  view.shape = output;
  view.strides[output.size() - 1 - index] = 0;
  return {id, view};
}

void finish_product(const Site& site, int64_t depth, Kernel& kernel) {
  const auto zero_point = [&](size_t index) {
    return site.is_float() ? 0 : site.input(index).encoding.zero_point();
  };
  kernel.constants = {{"kLeftZeroPoint", zero_point(0)}, {"kRightZeroPoint", zero_point(1)}};
  use_fold(site, Reduction::kSum, kernel);
  if (site.is_float()) return finish_floats(site, "FloatClamped<Self>", kernel);
  Requantization requantization = product_requantization(site.graph, site.node);
  requantization.least_sum *= depth;
  requantization.greatest_sum *= depth;
  finish_sums(site, {&requantization, 1}, std::array<int64_t, 1>{}, kernel);
}

Array softmax_array(const Site& site) {
  const firmware::SoftmaxTable table = softmax_table(site.input().encoding, site.output().encoding);
  std::vector<int64_t> fields(std::begin(table.powers), std::end(table.powers));
  fields.insert(fields.end(), {table.steps_in_one, table.zero_point});
  return {"table", "SoftmaxTable", Tensor({std::ssize(fields)}, fields),
          static_cast<int>(fields.size()), std::size(table.powers)};
}

}  // namespace

Lowering lower(const Pool& op, const Site& site) {
  const ImageShape input = ImageShape::of(site.input().shape);
  const ImageShape output = ImageShape::of(site.output().shape);
  const Window& window = op.window;
  const int64_t least = fewest_taps(window.y, input.height) * fewest_taps(window.x, input.width);
  if (!site.is_float() && op.reduction == Reduction::kMean &&
      row_count(output.shape()) * output.width == 1 && least == input.height * input.width) {
    return lower_global_pool(site, op.reduction, least);
  }
  Kernel kernel{.function = "pool",
                .tensors = {{"Input", site.input_id()}, {"Output", site.node.output}},
                .constants = {{"kTile", std::min(kPoolChannelsAtOnce, output.channels)}}};
  describe_window(input, output, window, kernel);
  fold_values(site, op.reduction, least, window.taps(), kernel);
  if (site.core != nullptr && !site.is_float() && op.reduction == Reduction::kMax &&
      output.channels >= kPoolChannelsAtOnce) {
    kernel.function = "pool_greatest_codes";
    use_core(site.core, kernel);
  }
  kernel.code_bytes = kPoolChannelsAtOnce * kernel.code_bytes + 1200;
  const Price price{site.output().size() * (6 * window.taps() + 10)};
  return fixed_lowering({read_through(window, site)}, true, price, {std::move(kernel)});
}

Lowering lower(const Reduce& op, const Site& site) {
  const Value input = site.input();
  const Shape shape = site.output().shape;
  const int64_t count = input.size() / site.output().size();
  if (!site.is_float() && is_total(op.reduction) && shape.back() == site.output().size() &&
      shape.back() == input.shape.back()) {
    return lower_global_pool(site, op.reduction, count);
  }
  Walked firsts{site.input_id(), StridedView::whole(input.shape)};
  Walked others;
  for (const int axis : op.axes) {
    others.view.shape.push_back(std::exchange(firsts.view.shape[axis], 1));
    others.view.strides.push_back(firsts.view.strides[axis]);
  }
  Walk outer = mapping(StridedView::whole(shape), firsts);
  fold_values(site, op.reduction, count, count, outer.kernel);
  return lower_nested(
      site, outer, {StridedView::broadcast({}, others.view.shape), others, others, "Folded<Self>"});
}

Lowering lower(const MatMul& /*op*/, const Site& site) {
  const Shape shape = site.output().shape;
  const int64_t depth = site.input(0).shape.back();
  Walk outer{StridedView::whole(shape), factor_of_product(site, 0), factor_of_product(site, 1)};
  finish_product(site, depth, outer.kernel);
  const auto along = [&](int64_t stride) { return StridedView{{depth}, {stride}}; };
  return lower_nested(
      site, outer,
      {along(0), {.view = along(1)}, {.view = along(shape.back())}, "ProductAdded<Self>"});
}

Lowering lower(const Softmax& op, const Site& site) {
  StridedView firsts = StridedView::whole(site.output().shape);
  const int64_t count = std::exchange(firsts.shape[op.axis], 1);
  Walk walk = mapping(firsts, {site.input_id(), firsts});
  Kernel& kernel = walk.kernel;
  walk.instructions = 150 + 30 * count;
  kernel.constants = {{"kCount", count}, {"kStride", firsts.strides[op.axis]}};
  kernel.code_bytes = 500;
  if (site.is_float()) {
    walk.end = "FloatSoftmaxRow<Self>";
    finish_floats(site, "", kernel);
    allow_math_library("Exp", kernel);
  } else {
    walk.end = "SoftmaxRow<Self>";
    kernel.headers.emplace_back("softmax_rows.h");
    kernel.arrays.push_back(softmax_array(site));
    kernel.routines["64-bit division"] = 900;
    describe_codes(site, kernel);
  }
  return lower_walks(site, {walk});
}

}  // namespace dunnock::mcu
