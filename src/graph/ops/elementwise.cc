#include "graph/ops/elementwise.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <numbers>

#include "core/error.h"

namespace dunnock {
namespace {

// In the order of the enums.
constexpr std::array<std::string_view, Unary::kTanh + 1> kUnaryNames = {
    "Abs",        "Ceil",     "Cos",         "Elu",       "Erf",       "Exp",  "Floor",
    "Gelu",       "GeluTanh", "HardSigmoid", "HardSwish", "LeakyRelu", "Log",  "Neg",
    "Reciprocal", "Sigmoid",  "Silu",        "Sin",       "Softplus",  "Sqrt", "Tanh"};
constexpr std::array<std::string_view, Binary::kSub + 1> kBinaryNames = {
    "Add", "Div", "Max", "Min", "Mul", "Pow", "PRelu", "Sub"};

template <typename Function>
std::optional<Function> find_function(std::span<const std::string_view> names,
                                      std::string_view name) {
  const auto found = std::find(names.begin(), names.end(), name);
  if (found == names.end()) return std::nullopt;
  return static_cast<Function>(found - names.begin());
}

double gelu_by_tanh(double x) {
  const double inner = std::sqrt(2 / std::numbers::pi) * (x + 0.044715 * x * x * x);
  return x * (1 + std::tanh(inner)) / 2;
}

}  // namespace

Shape Identity::infer(Shapes inputs) const {
  expect_input_count(inputs, 1);
  return inputs[0];
}

void Identity::evaluate(Operands inputs, Result& result) const {
  const std::vector<double> values = inputs[0].reals();
  const bool quantizes = !inputs[0].encoding.is_quantized() && result.encoding().is_quantized();
  for (int64_t i = 0; i < std::ssize(values); ++i) {
    if (quantizes) {
      result.set_code(i, result.encoding().code_of_float(static_cast<float>(values[i])));
    } else {
      result.set(i, {values[i]});
    }
  }
}

std::optional<Unary::Function> Unary::named(std::string_view name) {
  return find_function<Function>(kUnaryNames, name);
}

Real Unary::apply(double x) const {
  switch (function) {
    case kAbs:
      return {std::abs(x)};
    case kCeil:
      return {std::ceil(x)};
    case kCos:
      return {std::cos(x)};
    case kElu:
      return x < 0 ? Real{std::expm1(x), alpha} : Real{x};
    case kErf:
      return {std::erf(x)};
    case kExp:
      return {std::exp(x)};
    case kFloor:
      return {std::floor(x)};
    case kGelu:
      return {x, std::erfc(-x / std::numbers::sqrt2) / 2};
    case kGeluTanh:
      return {gelu_by_tanh(x)};
    case kHardSigmoid: {
      const Real line{x, alpha, beta, 1};
      return line.rounded() < 0 ? Real{0} : line.rounded() > 1 ? Real{1} : line;
    }
    case kHardSwish:
      return {.a = x, .a_factor = std::clamp(x + 3, 0.0, 6.0), .divisor = 6};
    case kLeakyRelu:
      return {x, x < 0 ? alpha : 1};
    case kLog:
      return {std::log(x)};
    case kNeg:
      return {-x};
    case kReciprocal:
      return {.a = 1, .divisor = x};
    case kSigmoid:
      return {1 / (1 + std::exp(-x))};
    case kSilu:
      return {x / (1 + std::exp(-x))};
    case kSin:
      return {std::sin(x)};
    case kSoftplus:
      return {std::max(x, 0.0) + std::log1p(std::exp(-std::abs(x)))};
    case kSqrt:
      return {std::sqrt(x)};
    case kTanh:
      return {std::tanh(x)};
  }
  return {};
}

std::string_view Unary::name() const { return kUnaryNames[function]; }

std::string Unary::describe() const {
  if (function == kHardSigmoid) return fmt::format("alpha={} beta={}", alpha, beta);
  return function == kElu || function == kLeakyRelu ? fmt::format("alpha={}", alpha) : "";
}

Shape Unary::infer(Shapes inputs) const { return Identity{}.infer(inputs); }

void Unary::evaluate(Operands inputs, Result& result) const {
  const std::vector<double> values = inputs[0].reals();
  for (int64_t i = 0; i < std::ssize(values); ++i) result.set(i, apply(values[i]));
}

std::optional<Binary::Function> Binary::named(std::string_view name) {
  return find_function<Function>(kBinaryNames, name);
}

Real Binary::apply(double a, double b) const {
  switch (function) {
    case kAdd:
      return {a, 1, b, 1};
    case kDiv:
      return {.a = a, .divisor = b};
    case kMax:
      return {std::max(a, b)};
    case kMin:
      return {std::min(a, b)};
    case kMul:
      return {a, b};
    case kPow:
      return b == 2 ? Real{a, a} : Real{std::pow(a, b)};
    case kPRelu:
      return {a, a < 0 ? b : 1};
    case kSub:
      return {a, 1, b, -1};
  }
  return {};
}

std::string_view Binary::name() const { return kBinaryNames[function]; }

Shape Binary::infer(Shapes inputs) const {
  expect_input_count(inputs, 2);
  return broadcast(inputs[0], inputs[1]);
}

void Binary::evaluate(Operands inputs, Result& result) const {
  const std::vector<double> a = inputs[0].reals();
  const std::vector<double> b = inputs[1].reals();
  std::vector<double> repeated_a(element_count(result.shape()));
  StridedView::broadcast(inputs[0].shape(), result.shape()).for_each([&](int64_t i, int64_t from) {
    repeated_a[i] = a[from];
  });
  StridedView::broadcast(inputs[1].shape(), result.shape()).for_each([&](int64_t i, int64_t from) {
    result.set(i, apply(repeated_a[i], b[from]));
  });
}

}  // namespace dunnock
