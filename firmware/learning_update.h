// Moves the deltas of some of a layer's outputs, as soon as their gradient has served its last
// sums.
#pragma once

#include "learning_session.h"

namespace dunnock {
namespace firmware {

/// One tensor of deltas in one step.
struct DeltaUpdate {
  const DeltaForm& form;
  const Session& session;
  Pace pace;
  Noise noise;

  static DUNNOCK_NOINLINE DeltaUpdate of(const DeltaForm& form, const Session& session,
                                         int32_t gradient) {
    const int32_t exponent = session.loss.exponent + session.ranges[gradient].level;
    return {form, session, form.rule.pace(Factor::of(session.rate), exponent),
            Noise::of(session.seed, session.steps(), static_cast<uint32_t>(form.offset))};
  }

  /// Moves some deltas of a channel, by sums that lie `stride` apart and are each `excess` too
  /// large.
  DUNNOCK_NOINLINE void move(int16_t gain, Rows indices, const int32_t* sums, int32_t stride,
                             uint32_t excess) const {
    const int32_t multiplier = pace.multiplier(scaling_of(gain));
    if (form.element_bytes == 1) {
      move<int8_t>(multiplier, indices, sums, stride, excess);
    } else {
      move<int16_t>(multiplier, indices, sums, stride, excess);
    }
  }

  template <typename Delta>
  DUNNOCK_INLINE void move(int32_t multiplier, Rows indices, const int32_t* sums, int32_t stride,
                           uint32_t excess) const {
    Delta* deltas = as<Delta>(session.state + form.offset);
    const Noise own = noise;
    const auto sum = [&] { return static_cast<int32_t>(static_cast<uint32_t>(*sums) - excess); };
    if (session.accumulation == 1) {
      for (int32_t i = indices.first; i != indices.end; ++i, sums += stride)
        deltas[i] = updated(deltas[i], sum(), multiplier, own.at(i));
      return;
    }
    const bool ends_batch = (session.steps() + 1) % session.accumulation == 0;
    int32_t* pending = as<int32_t>(session.state + form.pending_offset);
    for (int32_t i = indices.first; i != indices.end; ++i, sums += stride) {
      const int32_t total = accumulated(pending[i], sum(), multiplier);
      if (ends_batch) deltas[i] = settled(deltas[i], total, own.at(i));
      pending[i] = ends_batch ? 0 : total;
    }
  }
};

template <class Core>
struct LayerUpdate {
  LearningLayer layer;
  const int16_t* gains;
  /// The trained channels of the layer's input.
  const int8_t* kept;
  Piece gradient;
  Rows outputs;
  /// It begins with each output's sum over all pixels.
  int32_t* work;

  DUNNOCK_NOINLINE void update_biases(const Session& session) const {
    const DeltaUpdate update = DeltaUpdate::of(layer.form.biases, session, layer.form.gradient);
    const int32_t pixels = layer.form.window.output_pixels();
    const int32_t stride = gradient.stride;
    for (int32_t i = 0; i < outputs.count(); ++i) {
      const int16_t* elements = gradient.elements + i;
      int32_t sum = 0;
      DUNNOCK_UNROLL
      for (int32_t pixel = 0; pixel < pixels; ++pixel)
        sum = wrapping_add(sum, elements[pixel * stride]);
      work[i] = sum;
      const int32_t output = outputs.first + i;
      update.move(gains[output], {output, output + 1}, work + i, 0, 0);
    }
  }

  DUNNOCK_NOINLINE void update_weights(const Session& session) const {
    const WindowForm& window = layer.form.window;
    const DeltaUpdate update = DeltaUpdate::of(layer.form.weights, session, layer.form.gradient);
    int32_t* sums = work + whole_steps(outputs.count());
    for (Rows own = {0, outputs.first}; own.end < outputs.end;) {
      const int32_t group = own.end / window.group_outputs();
      own = {own.end, lesser(outputs.end, (group + 1) * window.group_outputs())};
      const int32_t end = layer.ranks[(group + 1) * window.depth()];
      for (Rows ranks = {0, layer.ranks[group * window.depth()]}; ranks.end < end;) {
        ranks = {ranks.end, lesser(ranks.end + kMostTrainedInputs, end)};
        for (int32_t tap = 0; tap < window.taps(); ++tap) {
          correlate(own, tap, ranks, sums);
          for (int32_t output = own.first; output < own.end; ++output) {
            const int32_t base = layer.delta_base(output, tap);
            // The sums are of plain codes.
            const uint32_t excess = static_cast<uint32_t>(work[output - outputs.first]) *
                                    static_cast<uint32_t>(layer.form.input_zero_point);
            update.move(gains[output], {base + ranks.first, base + ranks.end},
                        sums + output - own.first, whole_steps(own.count()), excess);
          }
        }
      }
    }
  }

  /// The sums over all pixels, as [trained input, outputs in whole steps].
  DUNNOCK_NOINLINE void correlate(Rows own, int32_t tap, Rows ranks, int32_t* sums) const {
    const int32_t stride = whole_steps(own.count());
    const int32_t all_pixels = layer.form.window.output_pixels();
    clear_sums(sums, ranks.count() * stride);
    int16_t* patches = as<int16_t>(sums + ranks.count() * stride);
    for (int32_t first = 0; first < all_pixels; first += kMostTerms) {
      const Rows pixels = {first, lesser(first + kMostTerms, all_pixels)};
      const int32_t length = whole_steps(pixels.count());
      int8_t* codes = as<int8_t>(patches + kLanes * length);
      gather_codes(tap, pixels, ranks, codes);
      for (int32_t output = own.first; output < own.end; output += kLanes) {
        gather_gradient(pixels, output, patches);
        Core::template multiply<true>(patches, codes, sums + output - own.first, length / 4, stride,
                                      codes + ranks.count() * length);
      }
    }
  }

  DUNNOCK_NOINLINE void gather_codes(int32_t tap, Rows pixels, Rows ranks, int8_t* codes) const {
    const WindowForm& window = layer.form.window;
    const int32_t length = whole_steps(pixels.count());
    for (int32_t pixel = pixels.first; pixel < pixels.end; ++pixel) {
      const int32_t y = window.y.position(pixel / window.x.output, tap / window.x.size);
      const int32_t x = window.x.position(pixel % window.x.output, tap % window.x.size);
      int8_t* to = codes + partner_of(pixel - pixels.first);
      if (window.y.holds(y) && window.x.holds(x)) {
        const int8_t* from = kept + (y * window.x.input + x) * layer.form.trained_inputs;
        const int8_t* const end = from + ranks.end;
        for (from += ranks.first; from != end; to += length) *to = *from++;
      } else {
        for (int32_t i = 0; i < ranks.count(); ++i)
          to[i * length] = static_cast<int8_t>(layer.form.input_zero_point);
      }
    }
  }

  /// A lane for each of four outputs. Those past the last give sums that nothing reads.
  DUNNOCK_NOINLINE void gather_gradient(Rows pixels, int32_t output, int16_t* patches) const {
    const int32_t stride = gradient.stride;
    const int16_t* from = gradient.elements + pixels.first * stride + output - outputs.first;
    for (int32_t term = 0; term < whole_steps(pixels.count()); ++term, from += stride) {
      int16_t* to = patches + (term >> 2) * kPatchStep + (term & 3);
      DUNNOCK_UNROLL
      for (int32_t lane = 0; lane < kLanes; ++lane)
        to[4 * lane] = term < pixels.count() ? from[lane] : int16_t{0};
    }
  }
};

template <class L>
DUNNOCK_NOINLINE void update_layer(Rows channels) {
  const LayerUpdate<typename L::Core> update = {LearningLayer::of<typename L::Layer>(),
                                                L::Narrowed::gains(),
                                                as<int8_t>(L::Kept::row(0)),
                                                L::Gradient::from(channels.first),
                                                channels,
                                                as<int32_t>(L::Work::row(0))};
  update.update_biases(L::Model::session());
  if (L::kHasWeights) update.update_weights(L::Model::session());
}

}  // namespace firmware
}  // namespace dunnock
