// The recurrent layers that no Recurrent node computes, as ordinary nodes for each step.
#include <algorithm>

#include "core/error.h"
#include "formats/compose/linear.h"
#include "formats/compose/math.h"
#include "formats/compose/recurrent.h"

namespace dunnock::compose {
namespace {

/// TFLite's.
constexpr float kGateNormEpsilon = 1e-8F;

class UnrolledCell {
 public:
  UnrolledCell(Builder& builder, const RecurrentLayer& layer)
      : builder_(builder),
        layer_(layer),
        rare_(layer.rare),
        units_(builder[layer.hidden_weights].shape[0] / layer.op.gates()),
        input_bias_(constant_part(builder, *layer.bias, 0)),
        hidden_bias_(constant_part(builder, *layer.bias, 1)),
        hidden_(*layer.first_hidden),
        cell_(layer.first_cell.value_or(hidden_)) {
    if (!rare_.resets_first) return;
    reset_weights_ = gate_part(layer.hidden_weights, 2, 0);
    reset_bias_ = gate_part(hidden_bias_, 2, 0);
  }

  std::vector<ValueId> run() && {
    const ValueId products = dense(layer_.steps, layer_.input_weights,
                                   rare_.gate_norms ? std::nullopt : std::optional(input_bias_));
    const int64_t count = builder_[products].shape[1];
    std::vector<ValueId> sequence;
    for (int64_t step = 0; step < count; ++step) {
      builder_.count_unrolled_step();
      advance(gather(builder_, products, 1, {layer_.op.is_reversed ? count - 1 - step : step}, {}));
      sequence.push_back(unsqueeze(builder_, hidden_, {1}));
    }
    if (sequence.empty()) refuse("its sequence has no steps");
    if (layer_.op.is_reversed) std::ranges::reverse(sequence);
    std::vector<ValueId> results = {concat(builder_, sequence, 1), hidden_};
    if (layer_.op.cell == Recurrent::kLstm) results.push_back(cell_);
    return results;
  }

 private:
  ValueId plus(ValueId a, ValueId b) { return apply(builder_, Binary::kAdd, a, b); }
  ValueId minus(ValueId a, ValueId b) { return apply(builder_, Binary::kSub, a, b); }
  ValueId product(ValueId a, ValueId b) { return apply(builder_, Binary::kMul, a, b); }
  ValueId complement(ValueId gate) { return minus(builder_.scalar(1), gate); }

  ValueId dense(ValueId x, ValueId weights, std::optional<ValueId> bias, Clamp clamp = {}) {
    return linear(builder_, Dense{}, {x, weights, bias, {}, clamp});
  }

  ValueId clamped(ValueId x, Clamp clamp) {
    return clamp.is_open() ? x : builder_.add(Identity{}, {x}, Encoding{}, clamp);
  }

  ValueId activate(const Activation& activation, ValueId x) {
    return builder_.add(activation.op, {x}, Encoding{}, activation.clamp);
  }

  ValueId gate_part(ValueId x, int64_t gate, int64_t axis = 1) {
    return slice(builder_, x, axis, gate * units_, (gate + 1) * units_);
  }

  ValueId gate(const Activation& activation, ValueId sum) {
    return activate(activation, clamped(sum, rare_.gate_clamp));
  }

  void advance(ValueId from_input) {
    const ValueId from_hidden = dense(hidden_, layer_.hidden_weights, hidden_bias_);
    if (layer_.op.cell == Recurrent::kLstm) return advance_lstm(plus(from_input, from_hidden));
    if (layer_.op.cell == Recurrent::kGru) return advance_gru(from_input, from_hidden);
    hidden_ = gate(layer_.candidate, plus(from_input, from_hidden));
  }

  void advance_gru(ValueId from_input, ValueId from_hidden) {
    const ValueId sums = plus(from_input, from_hidden);
    const ValueId update = gate(layer_.gate, gate_part(sums, 0));
    const ValueId reset = gate(layer_.gate, gate_part(sums, 1));
    const ValueId kept = rare_.resets_first
                             ? dense(product(reset, hidden_), reset_weights_, reset_bias_)
                             : product(reset, gate_part(from_hidden, 2));
    const ValueId candidate = gate(layer_.candidate, plus(gate_part(from_input, 2), kept));
    hidden_ = plus(candidate, product(update, minus(hidden_, candidate)));
  }

  ValueId lstm_gate(ValueId sums, int64_t index) {
    constexpr int64_t kCandidate = 3;
    ValueId sum = gate_part(sums, index);
    if (rare_.peepholes && index != kCandidate)
      sum = plus(sum, product(cell_, constant_part(builder_, *rare_.peepholes, index)));
    if (rare_.gate_norms) {
      sum = product(standardize(builder_, sum, {1}, kGateNormEpsilon),
                    constant_part(builder_, *rare_.gate_norms, index));
      sum = plus(sum, gate_part(input_bias_, index, 0));
    }
    return gate(index == kCandidate ? layer_.candidate : layer_.gate, sum);
  }

  void advance_lstm(ValueId sums) {
    ValueId input = lstm_gate(sums, 0);
    ValueId forget = lstm_gate(sums, 2);
    if (rare_.coupling == RareCellParts::kForgetFollowsInput) forget = complement(input);
    if (rare_.coupling == RareCellParts::kInputFollowsForget) input = complement(forget);
    const ValueId added = product(input, lstm_gate(sums, 3));
    cell_ =
        clamped(plus(product(forget, cell_), added), {-layer_.op.cell_limit, layer_.op.cell_limit});
    const ValueId output = lstm_gate(sums, 1);
    hidden_ = product(output, activate(layer_.output, cell_));
    if (rare_.projection)
      hidden_ = dense(hidden_, *rare_.projection, rare_.projection_bias, rare_.projection_clamp);
  }

  Builder& builder_;
  const RecurrentLayer& layer_;
  const RareCellParts& rare_;
  int64_t units_;
  ValueId input_bias_;
  ValueId hidden_bias_;
  /// The candidate's part of the hidden weights and bias, where a GRU resets first.
  ValueId reset_weights_ = 0;
  ValueId reset_bias_ = 0;
  ValueId hidden_;
  ValueId cell_;
};

}  // namespace

std::vector<ValueId> unrolled_recurrent(Builder& builder, const RecurrentLayer& layer) {
  return UnrolledCell(builder, layer).run();
}

}  // namespace dunnock::compose
