// What the kernels of a trainable export share: the trained state, the present step, and a layer's
// weights as they are now. A kernel's struct reaches the session as L::Model::session().
#pragma once

#include "learning_portable.h"
#include "loss.h"

namespace dunnock {
namespace firmware {

struct Session {
  enum Mode : int32_t { kPredicting, kTraining, kSelfTesting };

  /// The deltas, the count of steps, a drift for each gradient, and what is pending.
  uint8_t* state;
  RangeNow* ranges;
  int32_t delta_bytes;
  uint32_t accumulation;
  /// Those in use. The classifier may have room for more.
  int32_t classes;
  float rate;
  uint32_t seed;

  Mode mode;
  int32_t label;
  const int32_t* targets;
  LossResult loss;

  uint32_t& steps() const { return *as<uint32_t>(state + delta_bytes); }
  int8_t& drift(int32_t gradient) const { return *as<int8_t>(state + delta_bytes + 4 + gradient); }
};

struct LearningLayer {
  const LayerForm& form;
  const int8_t* weights;
  /// The input channels that train, and for each input channel and the end, how many come before.
  const int32_t* trained_inputs;
  const int32_t* ranks;
  /// Null if the layer is to be as it was exported.
  uint8_t* state;

  /// From the struct of the layer's forward kernel.
  template <class L>
  static DUNNOCK_INLINE LearningLayer of() {
    const LayerForm& form = *as<LayerForm>(L::form());
    const Session& session = L::Model::session();
    const bool has_learned = form.is_trained != 0 && session.mode != Session::kSelfTesting;
    return {form, L::weights(), L::choice(), L::choice() + form.trained_inputs,
            has_learned ? session.state : nullptr};
  }

  bool has_deltas() const { return state != nullptr && form.trained_inputs > 0; }

  /// One for each output. They follow the weights, in a model that has any.
  const int8_t* zero_points() const {
    const WindowForm& window = form.window;
    return weights + (window.is_depthwise() ? window.taps() * whole_steps(window.outputs)
                                            : window.outputs * window.row_bytes());
  }

  /// The index of the delta of one output, tap and trained input, less the rank of that input.
  int32_t delta_base(int32_t output, int32_t tap) const {
    const WindowForm& window = form.window;
    const int32_t group = output / window.group_outputs();
    const int32_t first = ranks[group * window.depth()];
    const int32_t count = ranks[(group + 1) * window.depth()] - first;
    const int32_t earlier = first * window.group_outputs() * window.taps();
    return earlier + (output % window.group_outputs() * window.taps() + tap) * count - first;
  }

  /// Makes trained weights of copies of the original ones, which lie `step` apart.
  DUNNOCK_NOINLINE void add_deltas(int32_t output, int32_t tap, Rows inputs, int8_t* copies,
                                   int32_t step) const {
    const uint8_t* deltas = state + form.weights.offset;
    if (form.weights.element_bytes == 1) {
      add_deltas(as<int8_t>(deltas), delta_base(output, tap), inputs, copies, step);
    } else {
      add_deltas(as<int16_t>(deltas), delta_base(output, tap), inputs, copies, step);
    }
  }

  struct Taps {
    const int8_t* weights;
    int32_t stride;
  };

  /// Of some channels of a depthwise layer. They are made in `work` if they train.
  DUNNOCK_NOINLINE Taps depthwise_taps(Rows channels, uint8_t* work) const {
    const Taps original = {weights + channels.first, whole_steps(form.window.inputs)};
    if (!has_deltas()) return original;
    const int32_t stride = whole_steps(channels.count());
    for (int32_t tap = 0; tap < form.window.taps(); ++tap) {
      int8_t* copy = as<int8_t>(work) + tap * stride;
      __builtin_memcpy(copy, original.weights + tap * original.stride, stride);
      for (int32_t channel = channels.first; channel < channels.end; ++channel)
        add_deltas(channel, tap, {channel, channel + 1}, copy++, 1);
    }
    return {as<int8_t>(work), stride};
  }

 private:
  template <typename Delta>
  DUNNOCK_INLINE void add_deltas(const Delta* deltas, int32_t base, Rows inputs, int8_t* copies,
                                 int32_t step) const {
    const int32_t* const end = trained_inputs + ranks[inputs.end];
    deltas += base + ranks[inputs.first];
    for (const int32_t* input = trained_inputs + ranks[inputs.first]; input != end; ++input) {
      int8_t& weight = copies[(*input - inputs.first) * step];
      weight = trained_weight(weight, *deltas++);
    }
  }
};

/// Some channels of a gradient: where the first is in the first pixel, and how far apart pixels
/// are.
struct Piece {
  int16_t* elements;
  int32_t stride;
};

/// A gradient that exists whole, or of which there are only the channels now at work.
template <class Bytes, int32_t kStride, bool kIsWhole>
struct GradientIn {
  static DUNNOCK_INLINE Piece from(int32_t channel) {
    return {as<int16_t>(Bytes::row(0)) + (kIsWhole ? channel : 0), kStride};
  }
};

/// Stands for a mask or a kept input that a layer does not need.
struct Absent {
  static constexpr const uint8_t* row(int32_t) { return nullptr; }
};

DUNNOCK_INLINE void clear_lane(int32_t steps, int16_t* lane) {
  for (; steps > 0; --steps, lane += kPatchStep) __builtin_memset(lane, 0, 8);
}

/// Takes off each sum what its channel's zero point has added, in one tap of a depthwise layer.
template <typename Term>
DUNNOCK_NOINLINE void subtract_zero_points(int32_t* sums, const Term* terms, int32_t zero_term,
                                           const int8_t* zero_points, int32_t channels) {
  for (int32_t i = 0; i < channels; ++i)
    sums[i] = wrapping_add(sums[i], (zero_term - terms[i]) * zero_points[i]);
}

DUNNOCK_INLINE void clear_sums(int32_t* sums, int32_t count) {
  __builtin_memset(sums, 0, 4 * count);
}

}  // namespace firmware
}  // namespace dunnock
