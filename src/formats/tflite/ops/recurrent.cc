// Recurrent layers. They are imported between floats, with float state, whatever the file's types
// are. Passes then give the integer algorithm to those with int8 inputs and weights.
#include "formats/compose/recurrent.h"

#include "formats/compose/linear.h"
#include "formats/compose/math.h"
#include "formats/constants.h"
#include "formats/tflite/tflite_node.h"

namespace dunnock::tflite {
namespace {

/// Where the inputs of one direction start.
struct DirectionInputs {
  size_t weights;
  size_t state;
  bool is_reversed = false;
  /// Of the gates' norms, if the operator can have them.
  std::optional<size_t> norms;
};

struct CellOptions {
  schema::Activation activation;
  float cell_limit = 0;
  float projection_limit = 0;
};

compose::Activation cell_activation(schema::Activation activation) {
  if (activation == schema::Activation::TANH) return {Unary{Unary::kTanh}};
  return {Identity{}, clamp_of(activation)};
}

/// TFLite's limits are none at 0.
Clamp symmetric_clamp(float limit) { return limit > 0 ? Clamp{-limit, limit} : Clamp{}; }

/// A bias or another vector as float32, by the scale that the file states for it.
ValueId real_vector(TfliteNode& node, size_t index) {
  const Value& value = node.builder[node.constant(index)];
  Encoding encoding = value.encoding;
  if (encoding.dtype == DType::kInt32) {
    encoding.scales = node.stated_scales(index);
    encoding.zero_points.resize(encoding.scales.size());
    check_encoding(encoding, value.shape);
  }
  return node.builder.constant(constant_value(value.name, dequantized(*value.constant, encoding)));
}

/// TFLite has a bias only for the product with the input.
ValueId bias_of_both_products(Builder& builder, ValueId bias) {
  return compose::pad(builder, compose::reshape(builder, bias, {1, -1}), {{0, 0}, {1, 0}});
}

ValueId run_lstm(TfliteNode& node, ValueId steps, const DirectionInputs& at,
                 const CellOptions& options) {
  Builder& builder = node.builder;
  enum Offset : uint8_t { kHiddenWeights = 4, kPeepholes = 8, kBiases = 11, kProjection = 15 };
  // The file's order is input, forget, candidate, output. An absent input gate is not read, so the
  // forget gate stands in for it.
  const bool is_coupled = !node.has(at.weights);
  const std::vector<size_t> gates = {is_coupled ? 1U : 0U, 3, 1, 2};
  const auto matrices = [&](size_t first) {
    std::vector<ValueId> parts;
    parts.reserve(gates.size());
    for (const size_t gate : gates) parts.push_back(node.constant(first + gate));
    return compose::stack_rows(builder, parts);
  };
  const auto vectors = [&](size_t first, const std::vector<size_t>& order) {
    std::vector<ValueId> parts;
    parts.reserve(order.size());
    for (const size_t gate : order)
      parts.push_back(compose::reshape(builder, real_vector(node, first + gate), {1, -1}));
    return builder.add(Concat{0}, parts);
  };

  compose::RecurrentLayer layer{
      {Recurrent::kLstm, Recurrent::kSequence, at.is_reversed,
       symmetric_clamp(options.cell_limit).max},
      steps,
      matrices(at.weights),
      matrices(at.weights + kHiddenWeights),
      bias_of_both_products(builder, vectors(at.weights + kBiases, gates)),
      node.input(at.state),
      node.input(at.state + 1)};
  layer.candidate = layer.output = cell_activation(options.activation);
  compose::RareCellParts& rare = layer.rare;
  if (is_coupled) rare.coupling = compose::RareCellParts::kInputFollowsForget;
  if (node.has(at.weights + kPeepholes + 1))
    rare.peepholes = vectors(at.weights + kPeepholes, {gates[0], 2, 1});
  if (at.norms && node.has(*at.norms + 1)) rare.gate_norms = vectors(*at.norms, gates);
  if (const size_t projection = at.weights + kProjection; node.has(projection)) {
    rare.projection = node.constant(projection);
    if (node.has(projection + 1)) rare.projection_bias = real_vector(node, projection + 1);
    rare.projection_clamp = symmetric_clamp(options.projection_limit);
  }
  const std::vector<ValueId> results = compose::recurrent(builder, layer);
  node.assign(at.state, results[Recurrent::kLastHidden]);
  node.assign(at.state + 1, results[Recurrent::kLastCell]);
  return results[Recurrent::kSequence];
}

ValueId run_rnn(TfliteNode& node, ValueId steps, const DirectionInputs& at,
                const CellOptions& options) {
  compose::RecurrentLayer layer{
      {Recurrent::kTanh, Recurrent::kSequence, at.is_reversed},
      steps,
      node.constant(at.weights),
      node.constant(at.weights + 1),
      bias_of_both_products(node.builder, real_vector(node, at.weights + 2)),
      node.input(at.state)};
  layer.candidate = cell_activation(options.activation);
  const std::vector<ValueId> results = compose::recurrent(node.builder, layer);
  node.assign(at.state, results[Recurrent::kLastHidden]);
  return results[Recurrent::kSequence];
}

using RunDirection = ValueId (*)(TfliteNode&, ValueId, const DirectionInputs&, const CellOptions&);

ValueId run_one_step(TfliteNode& node, RunDirection run, const DirectionInputs& at,
                     const CellOptions& options) {
  const ValueId steps = compose::unsqueeze(node.builder, node.real(0), {1});
  return compose::squeeze(node.builder, run(node, steps, at, options), {1});
}

/// One output for each direction, unless the operator has just one.
ValueId run_directions(TfliteNode& node, RunDirection run,
                       const std::vector<DirectionInputs>& directions, const CellOptions& options,
                       bool is_time_major) {
  const auto reordered = [&](ValueId x) {
    return is_time_major ? compose::transpose(node.builder, x, {1, 0, 2}) : x;
  };
  const ValueId steps = reordered(node.real(0));
  std::vector<ValueId> results;
  results.reserve(directions.size());
  for (const DirectionInputs& at : directions)
    results.push_back(reordered(run(node, steps, at, options)));
  if (results.size() > node.output_count()) return compose::concat(node.builder, results, -1);
  return node.results(results);
}

template <typename Options>
CellOptions lstm_options(const Options& options) {
  return {options.activation(), options.cell_limit(), options.projection_limit()};
}

constexpr DirectionInputs kLstmInputs = {1, 18, false, 20};
constexpr DirectionInputs kRnnInputs = {1, 4};

ValueId import_lstm(TfliteNode& node) {
  const auto& options = node.options<schema::LstmOptions>();
  if (options.is_basic()) refuse("the basic kernel is not supported");
  return run_one_step(node, run_lstm, kLstmInputs, lstm_options(options));
}

ValueId import_sequence_lstm(TfliteNode& node) {
  const auto& options = node.options<schema::SequenceLstmOptions>();
  return run_directions(node, run_lstm, {kLstmInputs}, lstm_options(options),
                        options.is_time_major());
}

ValueId import_bidirectional_lstm(TfliteNode& node) {
  if (node.has(39)) refuse("an auxiliary input is not supported");
  const auto& options = node.options<schema::BidirectionalLstmOptions>();
  return run_directions(node, run_lstm, {{1, 35}, {18, 37, true}}, lstm_options(options),
                        options.is_time_major());
}

ValueId import_rnn(TfliteNode& node) {
  return run_one_step(node, run_rnn, kRnnInputs, {node.options<schema::RnnOptions>().activation()});
}

ValueId import_sequence_rnn(TfliteNode& node) {
  const auto& options = node.options<schema::SequenceRnnOptions>();
  return run_directions(node, run_rnn, {kRnnInputs}, {options.activation()},
                        options.is_time_major());
}

ValueId import_bidirectional_rnn(TfliteNode& node) {
  if (node.has(9)) refuse("an auxiliary input is not supported");
  const auto& options = node.options<schema::BidirectionalRnnOptions>();
  return run_directions(node, run_rnn, {kRnnInputs, {5, 8, true}}, {options.activation()},
                        options.is_time_major());
}

/// Each filter is a dense feature and a weighted sum of its last few values, and `rank` filters
/// add up to a unit.
ValueId import_svdf(TfliteNode& node) {
  Builder& builder = node.builder;
  enum Input : uint8_t { kFeatureWeights = 1, kTimeWeights, kBias, kMemory };
  const auto& options = node.options<schema::SvdfOptions>();
  const Shape taps = node.shape(kTimeWeights);
  if (taps.size() != 2 || options.rank() < 1 || taps[0] % options.rank() != 0)
    refuse("its time weights {} do not fit the rank {}", to_string(taps), options.rank());
  const ValueId features =
      compose::linear(builder, Dense{}, {node.real(0), node.constant(kFeatureWeights)});
  const ValueId past = compose::reshape(builder, node.input(kMemory), {-1, taps[0], taps[1]});
  const ValueId memory = compose::concat(
      builder,
      {compose::slice(builder, past, 2, 1, taps[1]), compose::unsqueeze(builder, features, {2})},
      2);
  node.assign(kMemory, compose::reshape(builder, memory, node.shape(kMemory)));

  const ValueId terms = compose::reshape(
      builder, compose::apply(builder, Binary::kMul, memory, real_vector(node, kTimeWeights)),
      {-1, taps[0] / options.rank(), options.rank() * taps[1]});
  ValueId sums = compose::reduce(builder, terms, Reduction::kSum, {2}, false);
  if (node.has(kBias)) sums = compose::apply(builder, Binary::kAdd, sums, real_vector(node, kBias));
  const compose::Activation activation = cell_activation(options.activation());
  return builder.add(activation.op, {sums}, Encoding{}, activation.clamp);
}

}  // namespace

Importers recurrent_importers() {
  return {
      {"BIDIRECTIONAL_SEQUENCE_LSTM", import_bidirectional_lstm},
      {"BIDIRECTIONAL_SEQUENCE_RNN", import_bidirectional_rnn},
      {"LSTM", import_lstm},
      {"RNN", import_rnn},
      {"SVDF", import_svdf},
      {"UNIDIRECTIONAL_SEQUENCE_LSTM", import_sequence_lstm},
      {"UNIDIRECTIONAL_SEQUENCE_RNN", import_sequence_rnn},
  };
}

}  // namespace dunnock::tflite
