// What the kernels of a trainable export are told about a layer or a gradient. Those kernels serve
// all layers, so that training adds little code. The compiler fills these structs, which hold
// nothing but int32_t, and sizes the kernels' work space with the functions here.
#pragma once

#include "training.h"

namespace dunnock {
namespace firmware {

/// Products go in steps of four terms, and for four lanes at once.
constexpr int32_t kLanes = 4;
/// The most terms, and the most channels, that one call of an inner loop takes.
constexpr int32_t kMostTerms = 64;
constexpr int32_t kMostChannels = 64;
constexpr int32_t kMostTrainedInputs = 24;

constexpr int32_t whole_steps(int32_t count) { return (count + 3) & ~3; }
constexpr int32_t lesser(int32_t a, int32_t b) { return a < b ? a : b; }
constexpr int32_t greater(int32_t a, int32_t b) { return a > b ? a : b; }
constexpr int32_t patch_bytes(int32_t terms) { return 2 * kLanes * whole_steps(terms); }
/// A mask has a bit for each channel, and whole bytes for each pixel.
constexpr int32_t mask_bytes(int32_t channels) { return (channels + 7) / 8; }

struct AxisForm {
  int32_t input, output, size, stride, pad, dilation;

  int32_t position(int32_t at, int32_t tap) const { return at * stride + tap * dilation - pad; }
  bool holds(int32_t position) const {
    return static_cast<uint32_t>(position) < static_cast<uint32_t>(input);
  }
  /// The output that has this tap over this input, or -1.
  int32_t output_over(int32_t position, int32_t tap) const {
    const int32_t start = position + pad - tap * dilation;
    return start >= 0 && start % stride == 0 && start / stride < output ? start / stride : -1;
  }
};

/// A convolution, a pool, or a dense layer as a 1x1 window.
struct WindowForm {
  AxisForm y, x;
  int32_t inputs, outputs, groups;
  int32_t is_pointwise;

  int32_t taps() const { return y.size * x.size; }
  int32_t input_pixels() const { return y.input * x.input; }
  int32_t output_pixels() const { return y.output * x.output; }
  int32_t depth() const { return inputs / groups; }
  int32_t group_outputs() const { return outputs / groups; }
  bool is_depthwise() const { return groups > 1 && groups == inputs && groups == outputs; }
  /// Weights are [outputs, taps, depth] or, if depthwise, [taps, channels]. Real zeros fill the
  /// last axis to whole steps.
  int32_t row_bytes() const { return taps() * whole_steps(depth()); }

  /// Calls visit(tap, row, column) for the taps of one output pixel that fall inside the image.
  template <class Visit>
  void for_each_tap(int32_t output_y, int32_t output_x, const Visit& visit) const {
    for (int32_t tap_y = 0; tap_y < y.size; ++tap_y) {
      const int32_t row = y.position(output_y, tap_y);
      if (!y.holds(row)) continue;
      int32_t column = x.position(output_x, 0);
      for (int32_t tap_x = 0; tap_x < x.size; ++tap_x, column += x.dilation) {
        if (x.holds(column)) visit(tap_y * x.size + tap_x, row, column);
      }
    }
  }
};

/// Offsets are in the trained state.
struct DeltaForm {
  int32_t offset, element_bytes, pending_offset;
  UpdateRule rule;
};

struct LayerForm {
  WindowForm window;
  int32_t input_zero_point, zero_point, lowest, highest;
  /// Of the rest, none holds for a frozen layer that a gradient only passes.
  int32_t is_trained;
  int32_t gradient, bias_shift;
  /// How many input channels have weights that train.
  int32_t trained_inputs;
  DeltaForm biases, weights;

  /// Output channels that the forward pass computes at once. Their trained weights lie in RAM.
  int32_t channels_at_once() const {
    const int32_t room =
        trained_inputs == 0 || window.is_depthwise() ? kMostChannels : 1024 / window.row_bytes();
    return clamped<int32_t>(room, 1, kMostChannels);
  }
  /// Work space for a piece of depthwise weights.
  int32_t depthwise_bytes(int32_t channels) const {
    return trained_inputs == 0 ? 0 : window.taps() * whole_steps(channels);
  }
  int32_t forward_bytes() const {
    const int32_t channels = channels_at_once();
    if (window.is_depthwise()) return 4 * kLanes * channels + depthwise_bytes(channels);
    const int32_t own = lesser(channels, window.group_outputs());
    return patch_bytes(window.row_bytes()) + 4 * kLanes * own +
           (trained_inputs == 0 ? 0 : own * window.row_bytes());
  }
  /// For the sums from this many outputs to this many inputs.
  int32_t backward_bytes(int32_t outputs, int32_t inputs) const {
    if (window.is_depthwise()) return depthwise_bytes(inputs);
    const int32_t terms = whole_steps(lesser(outputs, kMostTerms));
    return patch_bytes(terms) + inputs * terms;
  }
  /// For updating this many outputs.
  int32_t update_bytes(int32_t outputs) const {
    if (trained_inputs == 0) return 4 * outputs;
    const int32_t terms = whole_steps(lesser(window.output_pixels(), kMostTerms));
    const int32_t inputs = lesser(trained_inputs, kMostTrainedInputs);
    return 4 * whole_steps(outputs) * (1 + inputs) + patch_bytes(terms) + inputs * terms;
  }
};

struct GradientForm {
  /// Among the model's gradients. The two sources are the same if there is one.
  int32_t index, first_source, last_source;
  int32_t pixels, channels;
  /// 1 if each channel has a gain of its own, and else 0.
  int32_t gain_step;
  Ranging ranging;
};

/// A rule that only moves and scales elements. One walk gives the place in the source, in the sums
/// and in the tensor that has the factors.
struct WalkForm {
  static constexpr int32_t kMostAxes = 6;
  struct Places {
    int32_t source, sum, factor;
  };

  int32_t axes;
  Places start;
  int32_t sizes[kMostAxes];
  Places steps[kMostAxes];
};

/// A gradient's range in the present step.
struct RangeNow {
  int16_t level;
  uint8_t shift;
  uint8_t peak_bits;
};

}  // namespace firmware
}  // namespace dunnock
