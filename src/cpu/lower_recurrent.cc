// One step runs a recurrent layer for all the nodes that yield its results.
#include <algorithm>
#include <array>

#include "cpu/lowering.h"
#include "cpu/recurrent_call.h"
#include "graph/recurrent_layers.h"

namespace dunnock::cpu {
namespace {

/// Arranges [gate][unit][depth] as [block][word][gate][lane][per_word], with zeros for the rest.
template <typename T>
const std::byte* pack_by_unit(Planner& planner, std::span<const T> values, int64_t gates,
                              int64_t units, int64_t per_word) {
  const int64_t lanes = planner.kernels.lanes;
  const int64_t depth = std::ssize(values) / gates / units;
  const int64_t words = ceil_div(depth, per_word);
  const std::span<T> packed =
      planner.constants().allocate<T>(round_up(units, lanes) * words * gates * per_word);
  for (int64_t row = 0; row < gates * units; ++row) {
    const int64_t unit = row % units;
    T* to =
        &packed[((unit / lanes * words * gates + row / units) * lanes + unit % lanes) * per_word];
    for (int64_t i = 0; i < depth; i += per_word, to += gates * lanes * per_word)
      std::copy_n(&values[row * depth + i], std::min(per_word, depth - i), to);
  }
  return reinterpret_cast<const std::byte*>(packed.data());
}

PackedGates pack_float_gates(Planner& planner, const Value& weights, std::span<const float> bias,
                             int64_t gates) {
  const int64_t units = weights.shape[0] / gates;
  const Tensor reals = dequantized(*weights.constant, weights.encoding);
  return {pack_by_unit(planner, reals.values<float>(), gates, units, 1),
          pack_by_unit(planner, bias, gates, units, 1), weights.shape[1]};
}

PackedGates pack_integer_gates(Planner& planner, const Value& weights,
                               std::span<const firmware::GateRow> rows, int64_t gates) {
  const int64_t units = weights.shape[0] / gates;
  std::vector<int32_t> fields(3 * rows.size());
  for (int64_t row = 0; row < std::ssize(rows); ++row) {
    int32_t* first = &fields[row / units * 3 * units + row % units];
    first[0] = rows[row].offset;
    first[units] = rows[row].multiplier;
    first[2 * units] = rows[row].bias;
  }
  return {pack_by_unit(planner, weights.constant->values<int8_t>(), gates, units, 2),
          pack_by_unit<int32_t>(planner, fields, 3 * gates, units, 1),
          ceil_div<int64_t>(weights.shape[1], 2)};
}

/// All of the call but its addresses and outputs.
RecurrentCall packed_call(Planner& planner, const Node& node) {
  const Graph& graph = planner.graph;
  const Recurrent& op = *node.as<Recurrent>();
  const Value& steps = graph[node.inputs[Recurrent::kSteps]];
  const Value& input_weights = graph[node.inputs[Recurrent::kInputWeights]];
  const Value& hidden_weights = graph[node.inputs[Recurrent::kHiddenWeights]];
  RecurrentCall call{.cell = firmware_cell(op),
                     .is_integer = steps.is_quantized(),
                     .is_reversed = op.is_reversed,
                     .samples = steps.shape[0],
                     .steps = steps.shape[1],
                     .features = steps.shape[2],
                     .units = hidden_weights.shape[1],
                     .blocks = ceil_div<int64_t>(hidden_weights.shape[1], planner.kernels.lanes),
                     .cell_limit = op.cell_limit,
                     .tanh_table = tanh_table().data()};
  if (call.is_integer) {
    const RecurrentForm form = integer_form(graph, node, steps.encoding).value();
    call.input_gates = pack_integer_gates(planner, input_weights, form.input_rows, op.gates());
    call.hidden_gates = pack_integer_gates(planner, hidden_weights, form.hidden_rows, op.gates());
    return call;
  }
  const Value& bias = graph[node.inputs[Recurrent::kBias]];
  const Tensor reals = dequantized(*bias.constant, bias.encoding);
  const std::span<const float> biases = reals.values<float>();
  call.input_gates =
      pack_float_gates(planner, input_weights, biases.first(bias.shape[1]), op.gates());
  call.hidden_gates =
      pack_float_gates(planner, hidden_weights, biases.last(bias.shape[1]), op.gates());
  return call;
}

BufferId read_first_state(Planner& planner, ValueId id) {
  Value value = planner.graph[id];
  if (!value.is_constant()) return planner.read(id, Arrangement::kPlain, Access::kExact).buffer;
  value.constant = std::make_shared<const Tensor>(dequantized(*value.constant, value.encoding));
  value.encoding = {};
  return planner.constant(value, Arrangement::kPlain).buffer;
}

}  // namespace

bool lower_recurrent(Planner& planner, int index) {
  const Graph& graph = planner.graph;
  const Node& node = graph.nodes[index];
  const Value& steps = graph[node.inputs[Recurrent::kSteps]];
  if (!is_flipped(steps) && steps.encoding != Encoding{}) return false;

  RecurrentCall packed = packed_call(planner, node);
  const BufferId input = planner.read(node.inputs[0], Arrangement::kPlain, Access::kExact).buffer;
  std::array<BufferId, 2> firsts = {-1, -1};
  for (size_t which = 0; Recurrent::kFirstHidden + which < node.inputs.size(); ++which) {
    const ValueId id = node.inputs[Recurrent::kFirstHidden + which];
    firsts[which] = read_first_state(planner, id);
    packed.first_state_stride[which] = graph[id].shape[0] == 1 ? 0 : packed.units;
  }

  std::array<Stored, 3> results;
  std::vector<int> taken;
  for (const int part : layer_nodes(graph, planner.uses, node)) {
    const Recurrent::Yield yield = graph.nodes[part].as<Recurrent>()->yield;
    if (planner.has_completed(part) || results[yield].buffer >= 0) continue;
    taken.push_back(part);
    results[yield] = planner.create(graph.nodes[part].output, Arrangement::kPlain, Access::kExact);
    if (const Encoding& codes = graph[graph.nodes[part].output].encoding; codes.is_quantized())
      packed.outputs[yield] = {nullptr, recurrent_output_multiplier(codes).value(),
                               codes.zero_point()};
  }

  const BufferId scratch = planner.scratch(packed.scratch_bytes(planner.kernels.lanes));
  Step step{{"recurrent"}, [=, kernel = planner.kernels.recurrent](const Work& work) {
              const auto address = [&](BufferId id) { return id < 0 ? nullptr : work[id]; };
              RecurrentCall call = packed;
              call.input = work[input];
              call.scratch = work[scratch];
              for (size_t i = 0; i < firsts.size(); ++i)
                call.first_state[i] = reinterpret_cast<const float*>(address(firsts[i]));
              for (size_t i = 0; i < results.size(); ++i)
                call.outputs[i].rows = address(results[i].buffer);
              kernel(call);
            }};
  planner.add(std::move(step), {input, firsts[0], firsts[1], scratch, results[0].buffer,
                                results[1].buffer, results[2].buffer});
  for (const int part : taken) {
    const Stored& result = results[graph.nodes[part].as<Recurrent>()->yield];
    if (part != taken.front()) planner.add({{"recurrent"}}, {result.buffer});
    planner.complete({part}, result);
  }
  return true;
}

}  // namespace dunnock::cpu
