// LSTM, GRU and RNN.
#include "formats/compose/recurrent.h"

#include <algorithm>

#include "core/text.h"
#include "formats/compose/movement.h"
#include "formats/constants.h"
#include "formats/onnx/onnx_node.h"

namespace dunnock::onnx {
namespace {

enum RecurrentInput : uint8_t { kX, kW, kR, kB, kLengths, kFirstH, kFirstC, kPeepholes };

/// The activations of all directions, in order. Each takes the next alpha and beta if it has any.
std::vector<compose::Activation> stated_activations(const OnnxNode& node) {
  const auto alphas = node.attribute<std::vector<float>>("activation_alpha", {});
  const auto betas = node.attribute<std::vector<float>>("activation_beta", {});
  auto alpha = alphas.begin();
  auto beta = betas.begin();
  const auto next_alpha = [&](float usual) { return alpha == alphas.end() ? usual : *alpha++; };
  const auto next_beta = [&](float usual) { return beta == betas.end() ? usual : *beta++; };
  const auto activation = [&](const std::string& stated) -> compose::Activation {
    const std::string name = lower_case(stated);
    if (name == "sigmoid") return {Unary{Unary::kSigmoid}};
    if (name == "tanh") return {Unary{Unary::kTanh}};
    if (name == "relu") return {Identity{}, {.min = 0}};
    if (name == "softplus") return {Unary{Unary::kSoftplus}};
    if (name == "elu") return {Unary{Unary::kElu, next_alpha(1)}};
    if (name == "leakyrelu") return {Unary{Unary::kLeakyRelu, next_alpha(0.01F)}};
    if (name == "hardsigmoid")
      return {Unary{Unary::kHardSigmoid, next_alpha(0.2F), next_beta(0.5F)}};
    if (name == "affine" && next_alpha(1) == 1 && next_beta(0) == 0) return {Identity{}};
    refuse("its activation '{}' is not supported", stated);
  };
  std::vector<compose::Activation> activations;
  for (const std::string& name : node.attribute<std::vector<std::string>>("activations", {}))
    activations.push_back(activation(name));
  return activations;
}

/// The layer, where sequences may end early. Their outputs are then zero.
std::vector<ValueId> run_to_lengths(Builder& builder, const compose::RecurrentLayer& layer,
                                    const std::vector<int64_t>& lengths) {
  const Shape shape = builder.shape(layer.steps);
  if (std::ranges::count(lengths, shape[1]) == std::ssize(lengths))
    return compose::recurrent(builder, layer);
  const auto is_valid = [&](int64_t length) { return length >= 1 && length <= shape[1]; };
  if (std::ssize(lengths) != shape[0] || !std::ranges::all_of(lengths, is_valid))
    refuse("its sequence_lens {} do not fit {} steps of a batch of {}", to_string(lengths),
           shape[1], shape[0]);

  std::vector<std::vector<ValueId>> parts;
  for (int64_t sample = 0; sample < shape[0]; ++sample) {
    builder.count_unrolled_step();
    const auto its_row = [&](ValueId x) {
      return compose::slice(builder, x, 0, sample, sample + 1);
    };
    compose::RecurrentLayer one = layer;
    one.steps = compose::slice(builder, its_row(layer.steps), 1, 0, lengths[sample]);
    if (one.first_hidden) one.first_hidden = its_row(*one.first_hidden);
    if (one.first_cell) one.first_cell = its_row(*one.first_cell);
    std::vector<ValueId> results = compose::recurrent(builder, one);
    results[0] = compose::pad(builder, results[0], {{0, 0, 0}, {0, shape[1] - lengths[sample], 0}});
    parts.resize(results.size());
    for (size_t i = 0; i < results.size(); ++i) parts[i].push_back(results[i]);
  }
  std::vector<ValueId> joined;
  joined.reserve(parts.size());
  for (const std::vector<ValueId>& samples : parts)
    joined.push_back(builder.add(Concat{0}, samples));
  return joined;
}

class RecurrentImport {
 public:
  RecurrentImport(OnnxNode& node, const Recurrent& op)
      : node_(node),
        builder_(node.builder),
        op_(op),
        is_batch_first_(node.flag("layout")),
        reversals_(node.choice<std::vector<bool>>(
            "direction",
            {{"forward", {false}}, {"reverse", {true}}, {"bidirectional", {false, true}}})),
        activations_(stated_activations(node)) {
    if (node.shape(kX).size() != 3)
      refuse("its input is {}, but needs three axes", to_string(node.shape(kX)));
    if (node.has(kLengths) && !builder_[node.input(kLengths)].is_constant())
      refuse("its sequence_lens are not constants; export the model without packed sequences");
  }

  ValueId run() && {
    const ValueId x = node_.operand(kX);
    const ValueId steps = is_batch_first_ ? x : compose::transpose(builder_, x, {1, 0, 2});
    const auto lengths = node_.has(kLengths) ? node_.integers(kLengths) : std::vector<int64_t>{};
    std::vector<std::vector<ValueId>> directions;
    for (int64_t direction = 0; direction < std::ssize(reversals_); ++direction)
      directions.push_back(run_to_lengths(builder_, layer(steps, direction), lengths));

    std::vector<ValueId> results;
    for (size_t yield = 0; yield < directions[0].size(); ++yield) {
      std::vector<ValueId> parts;
      parts.reserve(directions.size());
      for (const std::vector<ValueId>& yields : directions)
        parts.push_back(compose::unsqueeze(builder_, yields[yield], {-2}));
      const ValueId both = parts.size() == 1 ? parts[0] : compose::concat(builder_, parts, -2);
      const auto order = yield == 0 ? compose::Integers{1, 2, 0, 3} : compose::Integers{1, 0, 2};
      results.push_back(is_batch_first_ ? both : compose::transpose(builder_, both, order));
    }
    return node_.results(results);
  }

 private:
  ValueId part(size_t input, int64_t direction) const {
    return compose::constant_part(builder_, node_.constant(input), direction);
  }

  /// ONNX Runtime's DynamicQuantizeLSTM has transposed codes, with their scales as later inputs.
  ValueId weights(size_t input, int64_t direction) const {
    if (node_.proto.domain.empty()) return part(input, direction);
    const size_t scale = kPeepholes + 2 * input - 1;
    const ValueId codes = compose::transpose_matrices(builder_, part(input, direction));
    const std::vector<double> scales = reals_of(builder_[part(scale, direction)]);
    const std::vector<double> zeros = reals_of(builder_[part(scale + 1, direction)]);
    Encoding encoding{builder_[codes].encoding.dtype, {scales.begin(), scales.end()}};
    for (const double zero : zeros)
      encoding.zero_points.push_back(static_cast<int32_t>(std::clamp(zero, -256.0, 256.0)));
    return dequantize(builder_, codes, encoding);
  }

  std::optional<ValueId> first_state(size_t input, int64_t direction) const {
    if (!node_.has(input)) return std::nullopt;
    const int64_t axis = is_batch_first_ ? 1 : 0;
    const ValueId one =
        compose::slice(builder_, node_.operand(input), axis, direction, direction + 1);
    return compose::squeeze(builder_, one, {axis});
  }

  void take_activations(compose::RecurrentLayer& layer, int64_t direction) const {
    if (activations_.empty()) return;
    std::vector<compose::Activation*> places = {&layer.gate, &layer.candidate, &layer.output};
    if (op_.cell == Recurrent::kGru) places.pop_back();
    if (op_.gates() == 1) places = {&layer.candidate};
    if (activations_.size() < places.size() * reversals_.size())
      refuse("it names only {} activations", activations_.size());
    for (size_t i = 0; i < places.size(); ++i)
      *places[i] = activations_[direction * places.size() + i];
  }

  compose::RecurrentLayer layer(ValueId steps, int64_t direction) const {
    compose::RecurrentLayer layer{op_, steps, weights(kW, direction), weights(kR, direction)};
    layer.op.is_reversed = reversals_[direction];
    if (node_.has(kB)) layer.bias = compose::reshape(builder_, part(kB, direction), {2, -1});
    layer.first_hidden = first_state(kFirstH, direction);
    take_activations(layer, direction);
    if (node_.has_attribute("clip"))
      layer.rare.gate_clamp = {-node_.attribute<float>("clip"), node_.attribute<float>("clip")};
    layer.rare.resets_first = op_.cell == Recurrent::kGru && !node_.flag("linear_before_reset");
    if (op_.cell != Recurrent::kLstm) return layer;

    layer.first_cell = first_state(kFirstC, direction);
    if (node_.flag("input_forget"))
      layer.rare.coupling = compose::RareCellParts::kForgetFollowsInput;
    if (node_.has(kPeepholes)) {
      // Some converters write zeros for none.
      const ValueId peepholes = compose::reshape(builder_, part(kPeepholes, direction), {3, -1});
      if (std::ranges::any_of(reals_of(builder_[peepholes]), [](double p) { return p != 0; }))
        layer.rare.peepholes = peepholes;
    }
    return layer;
  }

  OnnxNode& node_;
  Builder& builder_;
  Recurrent op_;
  bool is_batch_first_;
  /// One for each direction.
  std::vector<bool> reversals_;
  std::vector<compose::Activation> activations_;
};

template <Recurrent::Cell kCell>
ValueId import_cell(OnnxNode& node) {
  return import_recurrent(node, {kCell});
}

}  // namespace

ValueId import_recurrent(OnnxNode& node, const Recurrent& op) {
  return RecurrentImport(node, op).run();
}

Importers recurrent_importers() {
  return {
      {"GRU", import_cell<Recurrent::kGru>},
      {"LSTM", import_cell<Recurrent::kLstm>},
      {"RNN", import_cell<Recurrent::kTanh>},
      {"com.microsoft.DynamicQuantizeLSTM", import_cell<Recurrent::kLstm>},
  };
}

}  // namespace dunnock::onnx
