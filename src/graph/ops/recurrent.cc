#include "graph/ops/recurrent.h"

#include <algorithm>
#include <cmath>

#include "core/error.h"
#include "graph/ops/recurrent_form.h"

namespace dunnock {
namespace {

struct DoubleFunctions {
  static double exp(double x) { return std::exp(x); }
  static double tanh(double x) { return std::tanh(x); }
};

using DoubleCells = firmware::RealCells<double, DoubleFunctions>;

template <typename Math>
auto step_function(Recurrent::Cell cell) {
  using firmware::Cell;
  using firmware::recurrent_step;
  constexpr std::array kSteps = {
      recurrent_step<Cell::kLstm, Math>, recurrent_step<Cell::kGru, Math>,
      recurrent_step<Cell::kTanh, Math>, recurrent_step<Cell::kRelu, Math>};
  return kSteps[cell];
}

/// What the node yields. `number(value, input)` takes a first state into the arithmetic.
template <typename Math, typename ToNumber>
auto run_sequences(const Recurrent& op, Operands inputs, const Math& math,
                   const firmware::RecurrentLayer<Math>& layer, const typename Math::Input* steps,
                   ToNumber&& number) {
  using Numbers = std::vector<typename Math::Number>;
  const Shape& shape = inputs[Recurrent::kSteps].shape();
  const int64_t units = layer.hidden.depth;
  const auto first_state = [&](Recurrent::Input input) {
    Numbers state(shape[0] * units);
    if (input >= inputs.size()) return state;
    const std::vector<double> reals = inputs[input].reals();
    for (size_t i = 0; i < state.size(); ++i) state[i] = number(reals[i % reals.size()], input);
    return state;
  };
  Numbers hidden = first_state(Recurrent::kFirstHidden);
  Numbers cell = first_state(Recurrent::kFirstCell);
  Numbers sequence(shape[0] * shape[1] * units);
  std::vector<typename Math::Feedback> feedback(units);
  for (int64_t sample = 0; sample < shape[0]; ++sample) {
    for (int64_t step = 0; step < shape[1]; ++step) {
      const int64_t row = sample * shape[1] + (op.is_reversed ? shape[1] - 1 - step : step);
      step_function<Math>(op.cell)(math, layer, steps + row * shape[2], &hidden[sample * units],
                                   &cell[sample * units], feedback.data());
      std::copy_n(&hidden[sample * units], units, &sequence[row * units]);
    }
  }
  return op.yield == Recurrent::kSequence     ? sequence
         : op.yield == Recurrent::kLastHidden ? hidden
                                              : cell;
}

int32_t depth_of(const Operand& weights) { return static_cast<int32_t>(weights.shape()[1]); }

void evaluate_real_cells(const Recurrent& op, Operands inputs, Result& result) {
  const Operand& input_weights = inputs[Recurrent::kInputWeights];
  const Operand& hidden_weights = inputs[Recurrent::kHiddenWeights];
  const std::vector<double> w = input_weights.reals();
  const std::vector<double> r = hidden_weights.reals();
  const std::vector<double> bias = inputs[Recurrent::kBias].reals();
  const std::vector<double> steps = inputs[Recurrent::kSteps].reals();
  const firmware::RecurrentLayer<DoubleCells> layer{
      {w.data(), bias.data(), depth_of(input_weights)},
      {r.data(), bias.data() + bias.size() / 2, depth_of(hidden_weights)},
      op.cell_limit};
  const std::vector<double> values = run_sequences(op, inputs, DoubleCells{}, layer, steps.data(),
                                                   [](double value, int) { return value; });
  for (int64_t i = 0; i < std::ssize(values); ++i) result.set(i, {values[i]});
}

void evaluate_integer_cells(const Recurrent& op, Operands inputs, const RecurrentForm& form,
                            Result& result) {
  using firmware::IntegerCells;
  const auto matrix = [&](Recurrent::Input input, const std::vector<firmware::GateRow>& rows) {
    return firmware::GateMatrix<IntegerCells>{inputs[input].tensor.values<int8_t>().data(),
                                              rows.data(), depth_of(inputs[input])};
  };
  const firmware::RecurrentLayer<IntegerCells> layer{
      matrix(Recurrent::kInputWeights, form.input_rows),
      matrix(Recurrent::kHiddenWeights, form.hidden_rows), form.cell_limit};
  const auto number = [](double value, Recurrent::Input input) {
    return firmware::fixed_state(static_cast<float>(value), input == Recurrent::kFirstCell
                                                                ? firmware::kCellLimit
                                                                : firmware::kHiddenLimit);
  };
  const std::vector<int32_t> values =
      run_sequences(op, inputs, IntegerCells(tanh_table().data()), layer,
                    inputs[Recurrent::kSteps].tensor.values<int8_t>().data(), number);

  const Encoding& output = result.encoding();
  const std::optional<int32_t> multiplier =
      output.is_quantized() ? recurrent_output_multiplier(output) : std::nullopt;
  for (int64_t i = 0; i < std::ssize(values); ++i) {
    if (multiplier) {
      result.set_code(i, IntegerCells::code(values[i], *multiplier, output.zero_point()));
    } else {
      result.set(i, {firmware::float_state(values[i])});
    }
  }
}

}  // namespace

std::string_view Recurrent::name() const {
  return cell == kLstm ? "LSTM" : cell == kGru ? "GRU" : "RNN";
}

std::string Recurrent::describe() const {
  std::string text = yield == kSequence ? "sequence" : yield == kLastHidden ? "last" : "last cell";
  if (is_reversed) text += " reversed";
  if (cell == kRelu) text += " relu";
  if (std::isfinite(cell_limit)) text += fmt::format(" cell_limit={}", cell_limit);
  return text;
}

Shape Recurrent::infer(Shapes inputs) const {
  expect_input_count(inputs, cell == kLstm ? 6 : 5);
  ensure(cell == kLstm || yield != kLastCell, "only an LSTM yields a cell");
  const Shape& steps = inputs[kSteps];
  if (steps.size() != 3 || steps[1] < 1 || steps[2] < 1)
    refuse("its input is {}, but must be [batch, steps, features]", to_string(steps));
  const int64_t units = inputs[kHiddenWeights].empty() ? 0 : inputs[kHiddenWeights].back();
  const int64_t rows = gates() * units;
  if (units < 1 || inputs[kInputWeights] != Shape{rows, steps[2]} ||
      inputs[kHiddenWeights] != Shape{rows, units} || inputs[kBias] != Shape{2, rows}) {
    refuse("its weights {} and {} and its bias {} do not fit each other and the input {}",
           to_string(inputs[kInputWeights]), to_string(inputs[kHiddenWeights]),
           to_string(inputs[kBias]), to_string(steps));
  }
  for (const Shape& state : inputs.subspan(kFirstHidden)) {
    if (state != Shape{steps[0], units} && state != Shape{1, units})
      refuse("its first state is {}, but must be [{},{}]", to_string(state), steps[0], units);
  }
  return yield == kSequence ? Shape{steps[0], steps[1], units} : Shape{steps[0], units};
}

void Recurrent::evaluate(Operands inputs, Result& result) const {
  const Encoding& steps = inputs[kSteps].encoding;
  const std::optional<RecurrentForm> form =
      steps.is_quantized() && steps.dtype == DType::kInt8
          ? integer_form(*this, steps, inputs[kInputWeights], inputs[kHiddenWeights], inputs[kBias])
          : std::nullopt;
  if (form) return evaluate_integer_cells(*this, inputs, *form, result);
  evaluate_real_cells(*this, inputs, result);
}

}  // namespace dunnock
