// The first node of a recurrent layer runs it, and the others copy its last state.
#include <algorithm>

#include "core/error.h"
#include "graph/recurrent_layers.h"
#include "mcu/kernels/finish.h"
#include "mcu/kernels/lowering.h"

namespace dunnock::mcu {
namespace {

constexpr int64_t kRecurrentCodeBytes = 2600;
constexpr int64_t kLastStateCodeBytes = 200;
constexpr int64_t kInstructionsPerProduct = 3;
constexpr int64_t kInstructionsPerGate = 60;

int64_t units_of(const Site& site) { return site.output().shape.back(); }
bool is_integer(const Site& site) { return site.input().is_quantized(); }

Array weight_array(const Site& site, std::string name, Recurrent::Input input) {
  const Value weights = site.input(input);
  return array_of(std::move(name), is_integer(site)
                                       ? *weights.constant
                                       : dequantized(*weights.constant, weights.encoding));
}

std::vector<Array> integer_constants(const Site& site) {
  const RecurrentForm form = integer_form(site.graph, site.node, site.input().encoding).value();
  const std::vector<int32_t> table(tanh_table().begin(), tanh_table().end());
  return {struct_array("input_rows", "GateRow", form.input_rows),
          struct_array("hidden_rows", "GateRow", form.hidden_rows),
          array_of("cell_limit", std::vector{form.cell_limit}), array_of("tanh_table", table)};
}

std::vector<Array> float_constants(const Site& site, const Recurrent& op) {
  const Value bias = site.input(Recurrent::kBias);
  const std::vector<double> reals = reals_of(*bias.constant, bias.encoding);
  const auto middle = reals.begin() + bias.shape[1];
  return {array_of<float>("input_rows", {reals.begin(), middle}),
          array_of<float>("hidden_rows", {middle, reals.end()}),
          array_of<float>("cell_limit", {op.cell_limit})};
}

/// A constant one is converted now, so that an int8 layer needs no floating point.
Access first_state(const Site& site, std::string name, size_t input) {
  const Value value = site.input(input);
  const int64_t stride = value.shape[0] == 1 ? 0 : value.shape[1];
  if (!value.is_constant()) return {std::move(name), site.input_id(input), 0, stride};
  Tensor state = dequantized(*value.constant, value.encoding);
  if (is_integer(site)) {
    const int32_t limit =
        input == Recurrent::kFirstCell ? firmware::kCellLimit : firmware::kHiddenLimit;
    Tensor numbers(DType::kInt32, value.shape);
    std::ranges::transform(state.values<float>(), numbers.values<int32_t>().begin(),
                           [&](float real) { return firmware::fixed_state(real, limit); });
    state = std::move(numbers);
  }
  return {std::move(name), site.graph.add_constant(value.name, std::move(state)), 0, stride};
}

/// What both kernels need. The state is that of the layer whose node gives `owner`.
Kernel state_kernel(const Site& site, const Recurrent& op, ValueId owner, bool keeps_all_samples) {
  const int64_t samples = site.output().shape[0];
  const int64_t kept = keeps_all_samples ? samples : 1;
  const int64_t states = op.cell == Recurrent::kLstm ? 2 : 1;
  const Encoding codes = site.output().encoding;
  Kernel kernel{
      .headers = {is_integer(site) ? "recurrent.h" : "recurrent_floats.h"},
      .tensors = {{"Output", site.node.output}},
      .types = {{"Recurrence", is_integer(site) ? "IntegerRecurrence<Self>" : "FloatRecurrence"}},
      .constants = {{"kSamples", samples},
                    {"kKeptSamples", kept},
                    {"kStates", states},
                    {"kUnits", units_of(site)},
                    {"kYield", op.yield},
                    {"kMultiplier",
                     site.is_float() ? 0 : recurrent_output_multiplier(codes).value()},
                    {"kZeroPoint", site.is_float() ? 0 : codes.zero_point()}},
      .lasting = Lasting{owner, 4 * units_of(site) * (kept * states + 1)}};
  const auto is_float_input = [&](ValueId id) {
    return !site.graph[id].is_constant() && !site.graph[id].is_quantized();
  };
  if (site.is_float() || std::ranges::any_of(site.node.inputs, is_float_input))
    allow_float_arithmetic(kernel);
  return kernel;
}

Lowering lower_whole_layer(const Site& site, const Recurrent& op, Kernel kernel) {
  const Shape shape = site.input().shape;
  kernel.function = "recurrent";
  kernel.tensors.insert(kernel.tensors.end(),
                        {{"Input", site.input_id()},
                         first_state(site, "FirstHidden", Recurrent::kFirstHidden),
                         first_state(site, "FirstCell", site.node.inputs.size() - 1)});
  kernel.constants.insert(kernel.constants.end(), {{"kCell", op.cell},
                                                   {"kIsReversed", op.is_reversed ? 1 : 0},
                                                   {"kSteps", shape[1]},
                                                   {"kFeatures", shape[2]}});
  kernel.arrays = is_integer(site) ? integer_constants(site) : float_constants(site, op);
  kernel.arrays.push_back(weight_array(site, "input_weights", Recurrent::kInputWeights));
  kernel.arrays.push_back(weight_array(site, "hidden_weights", Recurrent::kHiddenWeights));
  kernel.code_bytes += kRecurrentCodeBytes;
  if (!is_integer(site)) {
    allow_math_library("Exp", kernel);
    allow_math_library("Tanh", kernel);
  }
  std::vector<Lowering::Read> reads;
  reads.reserve(site.node.inputs.size());
  for (const ValueId id : site.node.inputs) reads.push_back({id});
  const int64_t gates = shape[0] * shape[1] * op.gates() * units_of(site);
  const Price price{gates *
                    (kInstructionsPerProduct * (shape[2] + units_of(site)) + kInstructionsPerGate)};
  return fixed_lowering(std::move(reads), false, price, {std::move(kernel)});
}

}  // namespace

Lowering lower(const Recurrent& op, const Site& site) {
  if (site.input().is_constant()) refuse("firmware needs a sequence that is not a constant");
  const std::vector<int> nodes = layer_nodes(site.graph, Uses(site.graph), site.node);
  const ValueId first = site.graph.nodes[nodes.front()].output;
  if (first == site.node.output || op.yield == Recurrent::kSequence)
    return lower_whole_layer(site, op, state_kernel(site, op, site.node.output, nodes.size() > 1));
  Kernel kernel = state_kernel(site, op, first, true);
  kernel.function = "last_state";
  kernel.code_bytes += kLastStateCodeBytes;
  // It names the first node's output only to be scheduled after it.
  return fixed_lowering({{first}}, false, {10 * site.output().size()}, {std::move(kernel)});
}

}  // namespace dunnock::mcu
