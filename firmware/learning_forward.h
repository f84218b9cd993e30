// The forward pass of the layers that train or that a gradient passes, and what it keeps for the
// backward pass. These layers have their weights in one plain order, which serves both passes.
#pragma once

#include "finish.h"
#include "learning_session.h"

namespace dunnock {
namespace firmware {

template <class Core, bool kHasZeroPoints>
struct Forward {
  LearningLayer layer;
  /// One with a negative multiplier stands for exact(its bias, sum).
  const Rescale* rescales;
  int8_t (*exact)(int32_t index, int32_t sum);
  int8_t* (*input_row)(int32_t y);
  int8_t* output;
  uint8_t* work;

  DUNNOCK_NOINLINE void product(Rows rows) const {
    const WindowForm& window = layer.form.window;
    for (Rows channels = {0, 0}; channels.end < window.outputs;) {
      const int32_t group = channels.end / window.group_outputs();
      channels = {channels.end, lesser(channels.end + layer.form.channels_at_once(),
                                       (group + 1) * window.group_outputs())};
      product_of(channels, group * window.depth(), rows);
    }
    clamp(rows);
  }

  DUNNOCK_NOINLINE void depthwise(Rows rows) const {
    const WindowForm& window = layer.form.window;
    const int32_t pixels = rows.count() * window.x.output;
    int32_t* sums = as<int32_t>(work);
    for (int32_t first = 0; first < window.outputs; first += kMostChannels) {
      const Rows channels = {first, lesser(first + kMostChannels, window.outputs)};
      const LearningLayer::Taps taps =
          layer.depthwise_taps(channels, work + 4 * kLanes * kMostChannels);
      for (int32_t pixel = 0; pixel < pixels; pixel += kLanes) {
        const int32_t lanes = lesser(kLanes, pixels - pixel);
        for (int32_t lane = 0; lane < lanes; ++lane) {
          sum_window(rows.first * window.x.output + pixel + lane, channels, taps,
                     sums + lane * kMostChannels);
        }
        finish<kMostChannels, 1>(sums, channels, pixel, lanes);
      }
    }
    clamp(rows);
  }

  DUNNOCK_INLINE void product_of(Rows channels, int32_t first_input, Rows rows) const {
    const WindowForm& window = layer.form.window;
    const int32_t row_bytes = window.row_bytes();
    int16_t* patches = as<int16_t>(work);
    int32_t* sums = as<int32_t>(work + patch_bytes(row_bytes));
    const int8_t* weights =
        rows_of(channels, first_input, as<int8_t>(sums + kLanes * channels.count()));
    const int32_t pixels = rows.count() * window.x.output;
    const int8_t* band = window.is_pointwise ? input_row(rows.first) + first_input : nullptr;
    for (int32_t pixel = 0; pixel < pixels; pixel += kLanes) {
      const int32_t lanes = lesser(kLanes, pixels - pixel);
      for (int32_t lane = 0; lane < lanes; ++lane) {
        if (window.is_pointwise) {
          Core::widen(band + (pixel + lane) * window.inputs, layer.form.input_zero_point,
                      row_bytes / 4, patches + 4 * lane);
        } else {
          gather(rows.first * window.x.output + pixel + lane, first_input, patches + 4 * lane);
        }
      }
      Core::template multiply<false>(patches, weights, sums, row_bytes / 4, kLanes,
                                     weights + channels.count() * row_bytes);
      if (kHasZeroPoints) subtract_from_products(patches, channels, lanes, sums);
      finish<1, kLanes>(sums, channels, pixel, lanes);
    }
  }

  /// A weight's zero point has been multiplied by the whole of each patch.
  DUNNOCK_NOINLINE void subtract_from_products(const int16_t* patches, Rows channels, int32_t lanes,
                                               int32_t* sums) const {
    const int8_t* zero_points = layer.zero_points() + channels.first;
    const int16_t* const end = patches + layer.form.window.row_bytes() / 4 * kPatchStep;
    for (int32_t lane = 0; lane < lanes; ++lane) {
      uint32_t total = 0;
      for (const int16_t* step = patches + 4 * lane; step < end; step += kPatchStep)
        total += static_cast<uint32_t>(step[0] + step[1] + step[2] + step[3]);
      for (int32_t i = 0; i < channels.count(); ++i) {
        int32_t& sum = sums[i * kLanes + lane];
        sum =
            wrapping_add(sum, static_cast<int32_t>(total * static_cast<uint32_t>(-zero_points[i])));
      }
    }
  }

  /// The weights of some outputs. They are made in `room` if they train.
  DUNNOCK_INLINE const int8_t* rows_of(Rows channels, int32_t first_input, int8_t* room) const {
    const WindowForm& window = layer.form.window;
    const int8_t* original = layer.weights + channels.first * window.row_bytes();
    if (!layer.has_deltas()) return original;
    __builtin_memcpy(room, original, channels.count() * window.row_bytes());
    int8_t* copies = room;
    for (int32_t channel = channels.first; channel < channels.end; ++channel) {
      for (int32_t tap = 0; tap < window.taps(); ++tap, copies += whole_steps(window.depth()))
        layer.add_deltas(channel, tap, {first_input, first_input + window.depth()}, copies, 1);
    }
    return room;
  }

  DUNNOCK_NOINLINE void gather(int32_t pixel, int32_t first_input, int16_t* lane) const {
    const WindowForm& window = layer.form.window;
    const int32_t steps = whole_steps(window.depth()) / 4;
    for (int32_t tap_y = 0; tap_y < window.y.size; ++tap_y) {
      const int32_t y = window.y.position(pixel / window.x.output, tap_y);
      const int8_t* row = window.y.holds(y) ? input_row(y) + first_input : nullptr;
      for (int32_t tap_x = 0; tap_x < window.x.size; ++tap_x, lane += steps * kPatchStep) {
        const int32_t x = window.x.position(pixel % window.x.output, tap_x);
        if (row != nullptr && window.x.holds(x)) {
          Core::widen(row + x * window.inputs, layer.form.input_zero_point, steps, lane);
        } else {
          clear_lane(steps, lane);
        }
      }
    }
  }

  DUNNOCK_NOINLINE void sum_window(int32_t pixel, Rows channels, LearningLayer::Taps taps,
                                   int32_t* sums) const {
    const WindowForm& window = layer.form.window;
    clear_sums(sums, whole_steps(channels.count()));
    int32_t found = -1;
    const int8_t* row = nullptr;
    window.for_each_tap(
        pixel / window.x.output, pixel % window.x.output, [&](int32_t tap, int32_t y, int32_t x) {
          if (y != found) row = input_row(found = y) + channels.first;
          Core::add_tap(sums, row + x * window.inputs, taps.weights + tap * taps.stride,
                        channels.count(), layer.form.input_zero_point);
          if (kHasZeroPoints) {
            subtract_zero_points(sums, row + x * window.inputs, layer.form.input_zero_point,
                                 layer.zero_points() + channels.first, channels.count());
          }
        });
  }

  template <int32_t kLaneStep, int32_t kChannelStep>
  DUNNOCK_NOINLINE void finish(const int32_t* sums, Rows channels, int32_t pixel,
                               int32_t lanes) const {
    const LayerForm& form = layer.form;
    const int32_t stride = form.window.outputs;
    const int32_t zero_point = form.zero_point;
    const int32_t bias_shift = form.bias_shift;
    const int16_t* deltas = layer.state ? as<int16_t>(layer.state + form.biases.offset) : nullptr;
    const Rescale* const all = rescales;
    int8_t* codes = output + pixel * stride + channels.first;
    for (int32_t channel = channels.first; channel != channels.end;
         ++channel, sums += kChannelStep, ++codes) {
      const int32_t change = deltas ? trained_bias(0, deltas[channel], bias_shift) : 0;
      Rescale rescale = all[channel];
      if (__builtin_expect(lanes != kLanes || rescale.shift < 1, 0)) {
        finish_slowly(all[channel], change, sums, kLaneStep, lanes, codes);
        continue;
      }
      rescale.bias = wrapping_add(rescale.bias, change);
      DUNNOCK_UNROLL
      for (int32_t lane = 0; lane < kLanes; ++lane)
        codes[lane * stride] = Core::saturate(rescale.steps(sums[lane * kLaneStep]) + zero_point);
    }
  }

  DUNNOCK_NOINLINE void finish_slowly(const Rescale& rescale, int32_t change, const int32_t* sums,
                                      int32_t lane_step, int32_t lanes, int8_t* codes) const {
    for (; lanes > 0; --lanes, sums += lane_step, codes += layer.form.window.outputs) {
      const int32_t sum = wrapping_add(*sums, change);
      *codes = rescale.multiplier < 0 ? exact(rescale.bias, sum)
                                      : Core::saturate(rescale.steps(sum) + layer.form.zero_point);
    }
  }

  /// Few layers have a narrower range than their type, so it takes a pass of its own.
  DUNNOCK_INLINE void clamp(Rows rows) const {
    const int32_t lowest = layer.form.lowest;
    const int32_t highest = layer.form.highest;
    if (lowest == INT8_MIN && highest == INT8_MAX) return;
    int8_t* const end =
        output + rows.count() * layer.form.window.x.output * layer.form.window.outputs;
    for (int8_t* code = output; code != end; ++code)
      *code = static_cast<int8_t>(clamped<int32_t>(*code, lowest, highest));
  }
};

/// The Finish of a layer in which every channel has a Rescale.
struct NeverFinished {
  static int8_t apply(int32_t, int32_t) { return 0; }
};

template <class L>
int8_t exact_code(int32_t index, int32_t sum) {
  return L::Finish::apply(index, sum);
}

template <class L>
int8_t* row_of(int32_t y) {
  return L::Input::row(y);
}

template <class L>
DUNNOCK_INLINE void predict_layer(Rows rows) {
  const Forward<typename L::Core, L::kHasZeroPoints != 0> forward = {
      LearningLayer::of<L>(),     L::formulas(),  exact_code<L>, row_of<L>,
      L::Output::row(rows.first), L::Work::row(0)};
  L::kIsDepthwise ? forward.depthwise(rows) : forward.product(rows);
  // The room for more classes takes the least share of a softmax.
  const Session& session = L::Model::session();
  if (L::kMostClasses == 0 || session.mode == Session::kSelfTesting) return;
  for (int32_t i = session.classes; i < L::kMostClasses; ++i) forward.output[i] = INT8_MIN;
}

template <class Core>
DUNNOCK_NOINLINE void pack_mask(const int8_t* codes, int32_t pixels, int32_t channels,
                                int32_t lowest, int32_t highest, uint8_t* mask) {
  for (; pixels > 0; --pixels) {
    for (const int8_t* end = codes + (channels & ~7); codes != end; codes += 8)
      *mask++ = Core::mask_of_eight(codes, lowest, highest);
    if (channels % 8 != 0) *mask++ = mask_of(codes, channels & 7, lowest, highest);
    codes += channels & 7;
  }
}

template <class L>
DUNNOCK_INLINE void keep_mask(Rows rows) {
  pack_mask<typename L::Core>(L::Input::row(rows.first), rows.count() * L::kWidth, L::kChannels,
                              L::kLowest, L::kHighest, L::Output::row(rows.first));
}

/// Of a layer's input, the channels whose weights train.
template <class L>
DUNNOCK_INLINE void keep_inputs(Rows rows) {
  const int8_t* codes = L::Input::row(rows.first);
  int8_t* kept = as<int8_t>(L::Output::row(rows.first));
  for (int32_t pixels = rows.count() * L::kWidth; pixels > 0; --pixels, codes += L::kChannels) {
    for (int32_t i = 0; i < L::kKept; ++i) *kept++ = codes[L::channels()[i]];
  }
}

}  // namespace firmware
}  // namespace dunnock
