// The backward pass. Its kernels take a range of channels where others take rows, and several take
// turns on each range, so that the wide gradients within a block never exist whole.
#pragma once

#include "learning_session.h"

namespace dunnock {
namespace firmware {

// The loss.

template <class L>
DUNNOCK_INLINE int16_t* begin_errors() {
  L::Model::session().ranges[0].level = 0;
  return as<int16_t>(L::Errors::row(0));
}

template <class L>
DUNNOCK_INLINE void find_cross_entropy(Rows) {
  Session& session = L::Model::session();
  int16_t* errors = begin_errors<L>();
  for (int32_t i = session.classes; i < L::kCount; ++i) errors[i] = 0;
  session.loss =
      cross_entropy(L::Codes::row(0), session.classes, L::kLogStep, session.label, errors);
}

template <class L>
DUNNOCK_INLINE void find_squared_error(Rows) {
  Session& session = L::Model::session();
  const int32_t* targets = session.targets;
  session.loss = squared_error(
      L::Codes::row(0), L::kCount, [=](int32_t i) { return targets[i]; }, begin_errors<L>());
}

/// It also runs for a prediction, as the anomaly score.
template <class L>
DUNNOCK_INLINE void find_reconstruction_error(Rows) {
  const auto target_at = [](int32_t i) {
    return Reconstruction{L::kRatio, L::kInputZeroPoint, L::kZeroPoint}.target(L::Input::row(0)[i]);
  };
  L::Model::session().loss =
      squared_error(L::Codes::row(0), L::kCount, target_at, begin_errors<L>());
}

// Sums through a convolution or a dense layer. They lie as [input channel, pixels in whole steps].

template <class Core, bool kHasZeroPoints>
struct Transposed {
  LearningLayer layer;
  Piece source;
  Rows outputs;
  Rows inputs;
  int32_t* sums;
  uint8_t* work;

  DUNNOCK_NOINLINE void add() const {
    const WindowForm& window = layer.form.window;
    for (Rows terms = {0, outputs.first}; terms.end < outputs.end;) {
      const int32_t group = terms.end / window.group_outputs();
      terms = {terms.end, lesser(lesser(terms.end + kMostTerms, outputs.end),
                                 (group + 1) * window.group_outputs())};
      const Rows own = {greater(inputs.first, group * window.depth()),
                        lesser(inputs.end, (group + 1) * window.depth())};
      for (int32_t tap = 0; tap < window.taps() && own.count() > 0; ++tap) add_tap(tap, terms, own);
    }
  }

  DUNNOCK_INLINE void add_tap(int32_t tap, Rows terms, Rows own) const {
    const WindowForm& window = layer.form.window;
    const int32_t steps = whole_steps(terms.count()) / 4;
    int16_t* patches = as<int16_t>(work);
    int8_t* columns = as<int8_t>(work + patch_bytes(terms.count()));
    gather_columns(tap, terms, own, columns);
    const int32_t pixels = window.input_pixels();
    const int32_t plane = whole_steps(pixels);
    const int16_t* elements = source.elements + terms.first - outputs.first;
    for (int32_t pixel = 0; pixel < pixels; pixel += kLanes) {
      for (int32_t lane = 0; lane < lesser(kLanes, pixels - pixel); ++lane) {
        const int32_t from = window.is_pointwise ? pixel + lane : pixel_over(pixel + lane, tap);
        if (from < 0) {
          clear_lane(steps, patches + 4 * lane);
        } else {
          copy_lane(elements + from * source.stride, steps, patches + 4 * lane);
          if (kHasZeroPoints)
            subtract_from_pixel(elements + from * source.stride, terms, own, pixel + lane);
        }
      }
      Core::template multiply<true>(patches, columns,
                                    sums + (own.first - inputs.first) * plane + pixel, steps, plane,
                                    columns + 4 * steps * own.count());
    }
  }

  /// The weights' zero points add the same to the sums of all inputs at one pixel.
  DUNNOCK_NOINLINE void subtract_from_pixel(const int16_t* elements, Rows terms, Rows own,
                                            int32_t pixel) const {
    const int8_t* zero_points = layer.zero_points() + terms.first;
    int32_t change = 0;
    for (int32_t i = 0; i < terms.count(); ++i)
      change = wrapping_add(change, -elements[i] * zero_points[i]);
    const int32_t plane = whole_steps(layer.form.window.input_pixels());
    int32_t* sum = sums + (own.first - inputs.first) * plane + pixel;
    for (int32_t i = 0; i < own.count(); ++i) sum[i * plane] = wrapping_add(sum[i * plane], change);
  }

  static DUNNOCK_INLINE void copy_lane(const int16_t* elements, int32_t steps, int16_t* lane) {
    for (const int16_t* end = elements + 4 * steps; elements != end; elements += 4) {
      __builtin_memcpy(lane, elements, 8);
      lane += kPatchStep;
    }
  }

  DUNNOCK_NOINLINE int32_t pixel_over(int32_t pixel, int32_t tap) const {
    const WindowForm& window = layer.form.window;
    const int32_t y = window.y.output_over(pixel / window.x.input, tap / window.x.size);
    const int32_t x = window.x.output_over(pixel % window.x.input, tap % window.x.size);
    return y < 0 || x < 0 ? -1 : y * window.x.output + x;
  }

  /// For each input, the weights by which it reaches some outputs.
  DUNNOCK_NOINLINE void gather_columns(int32_t tap, Rows terms, Rows own, int8_t* columns) const {
    const WindowForm& window = layer.form.window;
    const int32_t length = whole_steps(terms.count());
    const int32_t row_bytes = window.row_bytes();
    const int8_t* row = layer.weights + terms.first * row_bytes +
                        tap * whole_steps(window.depth()) + own.first % window.depth();
    int32_t term = 0;
    for (; term + 4 <= terms.count(); term += 4, row += 4 * row_bytes)
      turn_four_rows(row, row_bytes, own.count(), columns + term, length);
    for (; term < length; ++term) {
      for (int32_t i = 0; i < own.count(); ++i)
        columns[i * length + partner_of(term)] =
            term < terms.count() ? row[term % 4 * row_bytes + i] : 0;
    }
    for (term = 0; term < terms.count() && layer.has_deltas(); ++term)
      layer.add_deltas(terms.first + term, tap, own, columns + partner_of(term), length);
  }

  static DUNNOCK_INLINE void turn_four_rows(const int8_t* row, int32_t row_bytes, int32_t count,
                                            int8_t* to, int32_t stride) {
    for (const int8_t* end = row + count; row != end; ++row, to += stride) {
      DUNNOCK_UNROLL
      for (int32_t i = 0; i < 4; ++i) to[partner_of(i)] = row[i * row_bytes];
    }
  }
};

template <class L>
DUNNOCK_INLINE void add_transposed(Rows outputs, Rows inputs, bool is_first) {
  int32_t* sums = as<int32_t>(L::Sums::row(0));
  if (is_first) clear_sums(sums, inputs.count() * whole_steps(L::kPixels));
  const Transposed<typename L::Core, L::Layer::kHasZeroPoints != 0> transposed = {
      LearningLayer::of<typename L::Layer>(),
      L::Source::from(outputs.first),
      outputs,
      inputs,
      sums,
      L::Work::row(0)};
  transposed.add();
}

/// From all outputs to some inputs.
template <class L>
DUNNOCK_NOINLINE void sum_to_inputs(Rows channels) {
  add_transposed<L>({0, L::kOutputs}, channels, true);
}

/// From some outputs to all inputs.
template <class L>
DUNNOCK_NOINLINE void sum_from_outputs(Rows channels) {
  add_transposed<L>(channels, {0, L::kInputs}, channels.first == 0);
}

// Sums that keep channels apart. They lie as [pixel, L::kPiece].

template <class Core, bool kHasZeroPoints>
DUNNOCK_NOINLINE void spread_taps(const WindowForm& window, LearningLayer::Taps taps, Piece source,
                                  int32_t channels, int32_t* sums, int32_t stride,
                                  const int8_t* zero_points) {
  clear_sums(sums, window.input_pixels() * stride);
  for (int32_t y = 0; y < window.y.output; ++y) {
    for (int32_t x = 0; x < window.x.output; ++x, source.elements += source.stride) {
      window.for_each_tap(y, x, [&](int32_t tap, int32_t row, int32_t column) {
        int32_t* own = sums + (row * window.x.input + column) * stride;
        Core::add_tap(own, source.elements, taps.weights + tap * taps.stride, channels);
        if (kHasZeroPoints) subtract_zero_points(own, source.elements, 0, zero_points, channels);
      });
    }
  }
}

template <class L>
DUNNOCK_NOINLINE void sum_through_depthwise(Rows channels) {
  const LearningLayer layer = LearningLayer::of<typename L::Layer>();
  constexpr bool kHasZeroPoints = L::Layer::kHasZeroPoints != 0;
  spread_taps<typename L::Core, kHasZeroPoints>(
      layer.form.window, layer.depthwise_taps(channels, L::Work::row(0)),
      L::Source::from(channels.first), channels.count(), as<int32_t>(L::Sums::row(0)), L::kPiece,
      kHasZeroPoints ? layer.zero_points() + channels.first : nullptr);
}

/// Calls visit(y, x, the gradient of that output pixel, cleared sums).
template <class L, class Visit>
DUNNOCK_INLINE void for_each_pooled(const WindowForm& window, Rows channels, const Visit& visit) {
  int32_t* sums = as<int32_t>(L::Sums::row(0));
  clear_sums(sums, window.input_pixels() * L::kPiece);
  Piece source = L::Source::from(channels.first);
  for (int32_t y = 0; y < window.y.output; ++y) {
    for (int32_t x = 0; x < window.x.output; ++x, source.elements += source.stride)
      visit(y, x, source.elements, sums);
  }
}

template <class L>
DUNNOCK_NOINLINE void sum_through_mean(Rows channels) {
  const WindowForm& window = *as<WindowForm>(L::window());
  for_each_pooled<L>(window, channels,
                     [&](int32_t y, int32_t x, const int16_t* from, int32_t* sums) {
                       int32_t cells = 0;
                       if (L::kDivides)
                         window.for_each_tap(y, x, [&](int32_t, int32_t, int32_t) { ++cells; });
                       const int32_t share = L::kWeight / greater(cells, 1);
                       window.for_each_tap(y, x, [&](int32_t, int32_t row, int32_t column) {
                         int32_t* to = sums + (row * window.x.input + column) * L::kPiece;
                         for (int32_t i = 0; i < channels.count(); ++i)
                           to[i] = wrapping_add(to[i], from[i] * share);
                       });
                     });
}

/// To the first of the greatest codes or, if L::kSign is -1, of the least.
template <class L>
DUNNOCK_NOINLINE void sum_through_extreme(Rows channels) {
  const WindowForm& window = *as<WindowForm>(L::window());
  for_each_pooled<L>(window, channels,
                     [&](int32_t y, int32_t x, const int16_t* from, int32_t* sums) {
                       for (int32_t i = 0; i < channels.count(); ++i) {
                         if (from[i] == 0) continue;
                         const int8_t* codes = L::Input::row(0) + channels.first + i;
                         int32_t best = INT32_MIN;
                         int32_t picked = 0;
                         window.for_each_tap(y, x, [&](int32_t, int32_t row, int32_t column) {
                           const int32_t pixel = row * window.x.input + column;
                           const int32_t code = L::kSign * codes[pixel * window.inputs];
                           if (code <= best) return;
                           best = code;
                           picked = pixel;
                         });
                         int32_t& sum = sums[picked * L::kPiece + i];
                         sum = wrapping_add(sum, from[i] * L::kWeight);
                       }
                     });
}

template <class L>
DUNNOCK_NOINLINE void sum_branches(Rows channels) {
  const RangeNow* ranges = L::Model::session().ranges;
  const int32_t top = greater(ranges[L::kFirst].level, ranges[L::kLast].level);
  const int32_t first_weight = join_weight(ranges[L::kFirst].level, top);
  const int32_t last_weight = join_weight(ranges[L::kLast].level, top);
  Piece first = L::First::from(channels.first);
  Piece last = L::Last::from(channels.first);
  int32_t* sums = as<int32_t>(L::Sums::row(0));
  for (int32_t pixel = 0; pixel < L::kPixels; ++pixel, sums += L::kPiece) {
    for (int32_t i = 0; i < channels.count(); ++i) {
      sums[i] = first.elements[i] * first_weight;
      if (L::kSources == 2) sums[i] += last.elements[i] * last_weight;
    }
    first.elements += first.stride;
    last.elements += last.stride;
  }
}

// Sums of a whole tensor, in its own order, for all other rules. Factors::at(i) weighs each term.

template <class L>
struct EvenFactors {
  static constexpr int32_t at(int32_t) { return L::kWeight; }
};

template <class L>
struct CodeFactors {
  static DUNNOCK_INLINE int32_t at(int32_t i) { return L::Input::row(0)[i] - L::kZeroPoint; }
};

template <class L>
struct SlopeFactors {
  static DUNNOCK_INLINE int32_t at(int32_t i) { return L::slopes()[L::Input::row(0)[i] + 128]; }
};

template <class L>
DUNNOCK_NOINLINE void sum_along_walk(Rows) {
  const WalkForm& walk = *as<WalkForm>(L::walk());
  const int16_t* source = L::Source::from(0).elements;
  int32_t* sums = as<int32_t>(L::Sums::row(0));
  clear_sums(sums, L::kSums);
  for (int32_t run = 0; run < L::kRuns; ++run) {
    WalkForm::Places at = walk.start;
    const auto move = [&](int32_t axis, int32_t count) {
      const WalkForm::Places& step = walk.steps[axis];
      at = {at.source + count * step.source, at.sum + count * step.sum,
            at.factor + count * step.factor};
    };
    for (int32_t axis = walk.axes - 2, rest = run; axis >= 0; rest /= walk.sizes[axis--])
      move(axis, rest % walk.sizes[axis]);
    for (int32_t left = walk.sizes[walk.axes - 1]; left > 0; --left, move(walk.axes - 1, 1))
      sums[at.sum] = wrapping_add(sums[at.sum], source[at.source] * L::Factors::at(at.factor));
  }
}

// From sums to a gradient.

template <class Core>
struct Narrower {
  const GradientForm& form;
  const int16_t* gains;
  /// Null if there is none.
  const uint8_t* mask;
  /// From the first channel at work.
  const int32_t* sums;
  int32_t pixel_step;
  int32_t channel_step;
  Piece piece;

  DUNNOCK_NOINLINE void narrow(const Session& session, Rows channels) const {
    RangeNow& range = session.ranges[form.index];
    int8_t& drift = session.drift(form.index);
    if (channels.first == 0) {
      const int32_t source_level =
          greater(session.ranges[form.first_source].level, session.ranges[form.last_source].level);
      const int32_t shift = form.ranging.shift(source_level, drift);
      range = {static_cast<int16_t>(form.ranging.level(source_level, shift)),
               static_cast<uint8_t>(shift), 0};
    }
    Narrowing narrowing = {range.shift, (1U << range.peak_bits) >> 1};
    for (int32_t i = 0; i < channels.count(); ++i) {
      narrowing.peak = mask ? narrow_channel<true>(narrowing, channels.first + i, i)
                            : narrow_channel<false>(narrowing, channels.first + i, i);
    }
    range.peak_bits = static_cast<uint8_t>(bit_length(narrowing.peak));
    if (channels.end == form.channels)
      drift = form.ranging.next_drift(range.level, narrowing, drift);
  }

  /// Returns the peak so far.
  template <bool kIsMasked>
  DUNNOCK_NOINLINE uint32_t narrow_channel(Narrowing narrowing, int32_t channel, int32_t i) const {
    const int16_t gain = gains[channel * form.gain_step];
    const uint8_t* bits = kIsMasked ? mask + (channel >> 3) : nullptr;
    const int32_t bits_step = mask_bytes(form.channels);
    const uint32_t bit = 1U << (channel & 7);
    const int32_t* sum = sums + i * channel_step;
    const int32_t sum_step = pixel_step;
    const int32_t stride = piece.stride;
    int16_t* element = piece.elements + i;
    for (int32_t left = form.pixels; left > 0; --left, sum += sum_step, element += stride) {
      *element =
          !kIsMasked || (*bits & bit) != 0 ? Core::narrow(narrowing, *sum, gain) : int16_t{0};
      if (kIsMasked) bits += bits_step;
    }
    return narrowing.peak;
  }
};

template <class L>
DUNNOCK_NOINLINE void narrow_sums(Rows channels) {
  const int32_t first = L::kHasAllSums ? channels.first : 0;
  const Narrower<typename L::Core> narrower = {
      *as<GradientForm>(L::form()),
      L::gains(),
      L::Mask::row(0),
      as<int32_t>(L::Sums::row(0)) + first * L::kChannelStep,
      L::kPixelStep,
      L::kChannelStep,
      L::Gradient::from(channels.first)};
  narrower.narrow(L::Model::session(), channels);
}

}  // namespace firmware
}  // namespace dunnock
