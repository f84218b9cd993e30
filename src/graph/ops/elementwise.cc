#include "graph/ops/elementwise.h"

#include <algorithm>
#include <cmath>
#include <iterator>
#include <numbers>

#include "core/error.h"

namespace dunnock {
namespace {

using enum FunctionFacts::Kind;

Real gelu_by_tanh(double x, Unary /*op*/) {
  const double inner = std::sqrt(2 / std::numbers::pi) * (x + 0.044715 * x * x * x);
  return {x * (1 + std::tanh(inner)) / 2};
}

Real gelu(double x, Unary /*op*/) { return {x, std::erfc(-x / std::numbers::sqrt2) / 2}; }
Real hard_swish(double x, Unary /*op*/) {
  return {.a = x, .a_factor = std::clamp(x + 3, 0.0, 6.0), .divisor = 6};
}
Real softplus(double x, Unary /*op*/) {
  return {std::max(x, 0.0) + std::log1p(std::exp(-std::abs(x)))};
}

Real elu(double x, Unary op) { return x < 0 ? Real{std::expm1(x), op.alpha} : Real{x}; }
Real leaky_relu(double x, Unary op) { return {x, x < 0 ? op.alpha : 1}; }

Real hard_sigmoid(double x, Unary op) {
  const Real line{x, op.alpha, op.beta, 1};
  return line.rounded() < 0 ? Real{0} : line.rounded() > 1 ? Real{1} : line;
}

double floored_rest(double a, double b) {
  const double rest = std::fmod(a, b);
  return rest * b >= 0 ? rest : rest + b;
}

template <typename Number>
Real real(Number result) {
  return {static_cast<double>(result)};
}

struct UnaryRow {
  Unary op;
  FunctionFacts facts;
  Real (*formula)(double x, Unary op);
};

struct BinaryRow {
  Binary op;
  FunctionFacts facts;
  Real (*formula)(double a, double b);
};

constexpr UnaryRow kUnaryRows[] = {
    {{Unary::kAbs}, {"Abs", "ABS"}, [](double x, Unary) { return real(std::abs(x)); }},
    {{Unary::kAcos}, {"Acos", "", kUnbounded}, [](double x, Unary) { return real(std::acos(x)); }},
    {{Unary::kAcosh},
     {"Acosh", "", kUnbounded, 9},
     [](double x, Unary) { return real(std::acosh(x)); }},
    {{Unary::kAsin}, {"Asin", "", kUnbounded}, [](double x, Unary) { return real(std::asin(x)); }},
    {{Unary::kAsinh},
     {"Asinh", "", kGentle, 9},
     [](double x, Unary) { return real(std::asinh(x)); }},
    {{Unary::kAtan}, {"Atan"}, [](double x, Unary) { return real(std::atan(x)); }},
    {{Unary::kAtanh},
     {"Atanh", "", kUnbounded, 9},
     [](double x, Unary) { return real(std::atanh(x)); }},
    {{Unary::kCeil}, {"Ceil", "CEIL", kSteep}, [](double x, Unary) { return real(std::ceil(x)); }},
    {{Unary::kCos}, {"Cos", "COS", kSteep}, [](double x, Unary) { return real(std::cos(x)); }},
    {{Unary::kCosh},
     {"Cosh", "", kUnbounded, 9},
     [](double x, Unary) { return real(std::cosh(x)); }},
    {{Unary::kElu, 1}, {"Elu", "ELU"}, elu},
    {{Unary::kErf}, {"Erf", "", kGentle, 9}, [](double x, Unary) { return real(std::erf(x)); }},
    {{Unary::kExp}, {"Exp", "EXP", kUnbounded}, [](double x, Unary) { return real(std::exp(x)); }},
    {{Unary::kFloor},
     {"Floor", "FLOOR", kSteep},
     [](double x, Unary) { return real(std::floor(x)); }},
    {{Unary::kGelu}, {"Gelu", "", kGentle, 20}, gelu},
    {{Unary::kGeluTanh}, {"GeluTanh", "", kGentle, 0}, gelu_by_tanh},
    {{Unary::kHardSigmoid, 0.2F, 0.5F}, {"HardSigmoid"}, hard_sigmoid},
    {{Unary::kHardSwish}, {"HardSwish", "HARD_SWISH", kGentle, 14}, hard_swish},
    {{Unary::kIsNaN},
     {"IsNaN", "", kPredicate, 9},
     [](double x, Unary) { return real(std::isnan(x)); }},
    {{Unary::kLeakyRelu, 0.01F}, {"LeakyRelu"}, leaky_relu},
    {{Unary::kLog}, {"Log", "LOG", kUnbounded}, [](double x, Unary) { return real(std::log(x)); }},
    {{Unary::kNeg}, {"Neg", "NEG"}, [](double x, Unary) { return real(-x); }},
    {{Unary::kNot},
     {"Not", "LOGICAL_NOT", kPredicate},
     [](double x, Unary) { return real(x == 0); }},
    {{Unary::kReciprocal},
     {"Reciprocal", "", kUnbounded},
     [](double x, Unary) { return Real{.a = 1, .divisor = x}; }},
    {{Unary::kRound},
     {"Round", "ROUND", kSteep, 11},
     [](double x, Unary) { return real(std::nearbyint(x)); }},
    {{Unary::kSigmoid},
     {"Sigmoid", "LOGISTIC"},
     [](double x, Unary) { return real(1 / (1 + std::exp(-x))); }},
    {{Unary::kSign},
     {"Sign", "SIGN", kSteep, 9},
     [](double x, Unary) { return real((x > 0) - (x < 0)); }},
    {{Unary::kSilu},
     {"Silu", "", kGentle, 0},
     [](double x, Unary) { return real(x / (1 + std::exp(-x))); }},
    {{Unary::kSin}, {"Sin", "SIN", kSteep}, [](double x, Unary) { return real(std::sin(x)); }},
    {{Unary::kSinh},
     {"Sinh", "", kUnbounded, 9},
     [](double x, Unary) { return real(std::sinh(x)); }},
    {{Unary::kSoftplus}, {"Softplus"}, softplus},
    {{Unary::kSqrt},
     {"Sqrt", "SQRT", kUnbounded},
     [](double x, Unary) { return real(std::sqrt(x)); }},
    {{Unary::kTan}, {"Tan", "", kUnbounded}, [](double x, Unary) { return real(std::tan(x)); }},
    {{Unary::kTanh}, {"Tanh", "TANH"}, [](double x, Unary) { return real(std::tanh(x)); }},
};

constexpr BinaryRow kBinaryRows[] = {
    {{Binary::kAdd},
     {"Add"},
     [](double a, double b) {
       return Real{a, 1, b, 1};
     }},
    {{Binary::kAnd},
     {"And", "LOGICAL_AND", kPredicate},
     [](double a, double b) { return real(a != 0 && b != 0); }},
    {{Binary::kDiv},
     {"Div", "", kUnbounded},
     [](double a, double b) { return Real{.a = a, .divisor = b}; }},
    {{Binary::kEqual},
     {"Equal", "EQUAL", kPredicate},
     [](double a, double b) { return real(a == b); }},
    {{Binary::kFmod},
     {"Fmod", "", kUnbounded, 0},
     [](double a, double b) { return real(std::fmod(a, b)); }},
    {{Binary::kGreater},
     {"Greater", "GREATER", kPredicate},
     [](double a, double b) { return real(a > b); }},
    {{Binary::kGreaterOrEqual},
     {"GreaterOrEqual", "GREATER_EQUAL", kPredicate, 12},
     [](double a, double b) { return real(a >= b); }},
    {{Binary::kLess}, {"Less", "LESS", kPredicate}, [](double a, double b) { return real(a < b); }},
    {{Binary::kLessOrEqual},
     {"LessOrEqual", "LESS_EQUAL", kPredicate, 12},
     [](double a, double b) { return real(a <= b); }},
    {{Binary::kMax}, {"Max", "MAXIMUM"}, [](double a, double b) { return real(std::max(a, b)); }},
    {{Binary::kMin}, {"Min", "MINIMUM"}, [](double a, double b) { return real(std::min(a, b)); }},
    {{Binary::kMod},
     {"Mod", "", kUnbounded, 10},
     [](double a, double b) { return real(floored_rest(a, b)); }},
    {{Binary::kMul},
     {"Mul"},
     [](double a, double b) {
       return Real{a, b};
     }},
    {{Binary::kOr},
     {"Or", "LOGICAL_OR", kPredicate},
     [](double a, double b) { return real(a != 0 || b != 0); }},
    {{Binary::kPow},
     {"Pow", "POW", kUnbounded},
     [](double a, double b) {
       return b == 2 ? Real{a, a} : Real{std::pow(a, b)};
     }},
    {{Binary::kPRelu},
     {"PRelu", "PRELU"},
     [](double a, double b) {
       return Real{a, a < 0 ? b : 1};
     }},
    {{Binary::kSub},
     {"Sub"},
     [](double a, double b) {
       return Real{a, 1, b, -1};
     }},
    {{Binary::kXor},
     {"Xor", "", kPredicate},
     [](double a, double b) { return real((a != 0) != (b != 0)); }},
};

constexpr bool is_in_order_of_enum(const auto& rows) {
  for (size_t i = 0; i < std::size(rows); ++i) {
    if (rows[i].op.function != i) return false;
  }
  return true;
}
static_assert(is_in_order_of_enum(kUnaryRows) && is_in_order_of_enum(kBinaryRows));

template <typename Operator>
std::vector<Operator> operators_of(const auto& rows) {
  std::vector<Operator> ops;
  for (const auto& row : rows) ops.push_back(row.op);
  return ops;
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

std::vector<Unary> Unary::all() { return operators_of<Unary>(kUnaryRows); }
const FunctionFacts& Unary::facts() const { return kUnaryRows[function].facts; }
Real Unary::apply(double x) const { return kUnaryRows[function].formula(x, *this); }

std::string Unary::describe() const {
  const Unary& defaults = kUnaryRows[function].op;
  if (defaults.beta != 0) return fmt::format("alpha={} beta={}", alpha, beta);
  return defaults.alpha != 0 ? fmt::format("alpha={}", alpha) : "";
}

Shape Unary::infer(Shapes inputs) const { return Identity{}.infer(inputs); }

void Unary::evaluate(Operands inputs, Result& result) const {
  const std::vector<double> values = inputs[0].reals();
  for (int64_t i = 0; i < std::ssize(values); ++i) result.set(i, apply(values[i]));
}

std::vector<Binary> Binary::all() { return operators_of<Binary>(kBinaryRows); }
const FunctionFacts& Binary::facts() const { return kBinaryRows[function].facts; }
Real Binary::apply(double a, double b) const { return kBinaryRows[function].formula(a, b); }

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
