// Functions of one 8-bit input are tables. Those of two are formulas where one is exact, and
// otherwise tables too.

#include <algorithm>
#include <map>

#include "core/error.h"
#include "mcu/kernels/finish.h"
#include "mcu/kernels/walk.h"
#include "mcu/rescale.h"

namespace dunnock::mcu {
namespace {

constexpr int64_t kFloatFunctionInstructions = 40;

Walk element_by_element(const Site& site) {
  const StridedView whole = StridedView::whole(site.output().shape);
  return mapping(whole, {site.input_id(), whole});
}

Walk pairing(const Site& site, ValueId left, ValueId right, const std::string& function) {
  const Shape shape = site.output().shape;
  const auto repeated = [&](ValueId id) {
    return Walked{id, StridedView::broadcast(site.graph[id].shape, shape)};
  };
  Walk walk{StridedView::whole(shape), repeated(left), repeated(right), "Paired<" + function + ">"};
  walk.kernel.headers.emplace_back("pairs.h");
  walk.instructions = 12;
  return walk;
}

Walk pairing(const Site& site, const std::string& function) {
  return pairing(site, site.input_id(0), site.input_id(1), function);
}

bool has_plain_codes(const Value& value) {
  return value.encoding.dtype == DType::kInt8 && value.encoding.scales.size() == 1;
}

void describe_zero_points(const Site& site, Kernel& kernel) {
  kernel.constants.insert(kernel.constants.end(),
                          {{"kLeftZeroPoint", site.input(0).encoding.zero_point()},
                           {"kRightZeroPoint", site.input(1).encoding.zero_point()}});
}

Lowering lower_plain_addition(const Site& site, Kernel kernel) {
  const Shape shape = site.output().shape;
  kernel.function = "add";
  kernel.tensors = {
      {"Output", site.node.output}, {"Left", site.input_id(0)}, {"Right", site.input_id(1)}};
  kernel.constants.emplace_back("kRowLength", row_length(shape));
  kernel.code_bytes += 300;
  use_core(site.core, kernel);
  const double each = site.core == nullptr ? 12 : site.core->add_instructions();
  const Price price{static_cast<int64_t>(each * static_cast<double>(element_count(shape)))};
  return fixed_lowering({{site.input_id(0), Slide{}}, {site.input_id(1), Slide{}}}, true, price,
                        {std::move(kernel)});
}

std::optional<Lowering> lower_addition(const Binary& op, const Site& site) {
  const Value left = site.input(0);
  const Value right = site.input(1);
  const Encoding output = site.output().encoding;
  const double sign = op.function == Binary::kSub ? -1 : 1;
  const AddProblem problem{pair_table(site.graph, site.node),
                           double{left.encoding.scale()} / output.scale(),
                           sign * right.encoding.scale() / output.scale(),
                           left.encoding.zero_point(),
                           right.encoding.zero_point(),
                           output.zero_point(),
                           output.codes(site.node.clamp)};
  if (const std::optional<firmware::Blend> blend = fit_blend(problem)) {
    Walk walk = pairing(site, "Blended<Self>");
    walk.kernel.constants = {{"kLeft", blend->left},
                             {"kRight", blend->right},
                             {"kOffset", blend->offset},
                             {"kShift", blend->shift}};
    describe_codes(site, walk.kernel);
    if (left.shape == right.shape) return lower_plain_addition(site, std::move(walk.kernel));
    return lower_walks(site, {walk});
  }
  const std::optional<firmware::WideBlend> blend = fit_wide_blend(problem);
  if (!blend) return std::nullopt;
  Walk walk = pairing(site, "WidelyBlended<Self>");
  walk.kernel.constants = {{"kShift", blend->shift}, {"kSlack", blend->slack}};
  walk.kernel.arrays = {array_of("factors", std::vector{blend->left, blend->right})};
  walk.kernel.code_bytes = 300;
  walk.instructions = 40;
  describe_codes(site, walk.kernel);
  describe_zero_points(site, walk.kernel);
  return lower_walks(site, {walk});
}

Lowering lower_product(const Site& site) {
  Walk walk = pairing(site, "Multiplied<Self>");
  describe_zero_points(site, walk.kernel);
  walk.instructions += finish_sums(site, std::array{product_requantization(site.graph, site.node)},
                                   std::array<int64_t, 1>{}, walk.kernel);
  return lower_walks(site, {walk});
}

Lowering lower_comparison(const Binary& op, const Site& site) {
  Walk walk = pairing(site, "Compared<Self>");
  walk.kernel.headers.emplace_back("reduction.h");
  walk.kernel.types.emplace_back(
      "Fold", op.function == Binary::kMax ? "Greatest<int32_t>" : "Least<int32_t>");
  add_tables(std::array{code_table(site.graph, site.node, 0), code_table(site.graph, site.node, 1)},
             DType::kInt8, DType::kInt8, walk.kernel);
  return lower_walks(site, {walk});
}

/// A table over the input `varying` for each value that the other input can have.
Lowering lower_by_tables(const Binary& op, const Site& site, size_t varying) {
  const Value input = site.input(varying);
  const Value other = site.input(1 - varying);
  const Encoding output = site.output().encoding;
  const CodeRange codes = output.codes(site.node.clamp);
  const auto real_of = [](const Encoding& encoding, int index) {
    return (encoding.codes().lowest + index - encoding.zero_point()) * double{encoding.scale()};
  };
  std::vector<CodeTable> tables;
  const auto add_table = [&](double fixed) {
    CodeTable& table = tables.emplace_back();
    for (int i = 0; i < 256; ++i) {
      const double x = real_of(input.encoding, i);
      const Real real = varying == 0 ? op.apply(x, fixed) : op.apply(fixed, x);
      table[i] = std::clamp(output.code(real), codes.lowest, codes.highest);
    }
  };

  ValueId picker = site.input_id(1 - varying);
  if (other.is_constant()) {
    std::map<double, int32_t> table_for;
    std::vector<int32_t> picks;
    for (const double fixed : reals_of(*other.constant, other.encoding)) {
      const auto [entry, is_new] = table_for.try_emplace(fixed, tables.size());
      if (is_new) add_table(fixed);
      picks.push_back(entry->second);
    }
    picker = site.graph.add_constant(other.name, Tensor(other.shape, picks));
  } else {
    for (int i = 0; i < 256; ++i) add_table(real_of(other.encoding, i));
  }
  Walk walk = pairing(site, site.input_id(varying), picker, "Tabled<Self>");
  walk.kernel.constants = {
      {"kTableOffset", other.is_constant() ? 0 : -other.encoding.codes().lowest}};
  add_tables(tables, input.encoding.dtype, output.dtype, walk.kernel);
  return lower_walks(site, {walk});
}

}  // namespace

Lowering lower(const Identity& /*op*/, const Site& site) {
  const Encoding from = site.input().encoding;
  const Encoding to = site.output().encoding;
  if (from.is_quantized() == to.is_quantized() || site.input().is_constant()) {
    return lower(Reshape{}, site);
  }
  Walk walk = element_by_element(site);
  walk.instructions = kFloatFunctionInstructions;
  walk.kernel.arrays.push_back(array_of<float>("scale", {(to.is_quantized() ? to : from).scale()}));
  if (to.is_quantized()) {
    describe_codes(site, walk.kernel);
    allow_math_library("Quantize", walk.kernel);
  } else {
    walk.kernel.constants.emplace_back("kZeroPoint", from.zero_point());
  }
  finish_floats(site, to.is_quantized() ? "Quantized<Self>" : "Dequantized<Self>", walk.kernel);
  return lower_walks(site, {walk});
}

Lowering lower(const Unary& op, const Site& site) {
  Walk walk = element_by_element(site);
  if (site.is_float()) {
    walk.instructions = kFloatFunctionInstructions;
    walk.kernel.arrays.push_back(array_of<float>("parameters", {op.alpha, op.beta}));
    finish_floats(site, fmt::format("FloatUnary<Self, floats::{}>", op.name()), walk.kernel);
    allow_math_library(op.name(), walk.kernel);
  } else {
    finish_values(site, 0, walk.kernel);
  }
  return lower_walks(site, {walk});
}

Lowering lower(const Binary& op, const Site& site) {
  if (site.is_float()) {
    Walk walk = pairing(site, site.operand(0), site.operand(1),
                        fmt::format("FloatBinary<Self, floats::{}>", op.name()));
    finish_floats(site, "", walk.kernel);
    if (op.facts().kind == FunctionFacts::kUnbounded && op.function != Binary::kDiv)
      allow_math_library(op.name(), walk.kernel);
    return lower_walks(site, {walk});
  }
  const size_t varying = site.input(0).is_constant() ? 1 : 0;
  const Value other = site.input(1 - varying);
  const bool takes_one_table = other.is_constant() && other.size() == 1;
  if (!takes_one_table && has_plain_codes(site.input(0)) && has_plain_codes(site.input(1)) &&
      has_plain_codes(site.output())) {
    if (op.function == Binary::kMul) return lower_product(site);
    if (op.function == Binary::kMax || op.function == Binary::kMin)
      return lower_comparison(op, site);
    if (op.function == Binary::kAdd || op.function == Binary::kSub) {
      if (std::optional<Lowering> addition = lower_addition(op, site)) return *addition;
    }
  }
  return lower_by_tables(op, site, varying);
}

}  // namespace dunnock::mcu
