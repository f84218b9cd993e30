// A layer's sums for its weights, and its updates.
//
// The sums are a matrix product over pairs of pixels, with the output channels in the lanes. The
// deltas are kept in that order too, and go to the trained state only when it is asked for.
#include <algorithm>
#include <array>
#include <memory>

#include "cpu/training/backward.h"

namespace dunnock::cpu {
namespace {

using training::LayerShape;
using training::TrainedLayer;

template <typename T>
using Lanes = std::array<T, kMaxLanes>;

/// The trained weights that one block of output channels has on one group of input channels. In a
/// depthwise layer, it is all the block's.
struct Tile {
  int64_t block;
  /// Each lane's first delta in the trained state, or -1 if the lane has none here.
  Lanes<int64_t> first_delta;
  Lanes<int32_t> scalings{};
  Lanes<int32_t> zero_points{};

  // These have an element, or a vector, for each weight of a channel.
  std::vector<WeightPlaces> places;
  /// Where its input lies in the patches. Filled up to a multiple of kPixelGroup.
  std::vector<int32_t> patch_offsets;
  std::span<int8_t> originals;
  std::span<int16_t> deltas;
  std::span<int32_t> pending;
};

class WeightUpdate {
 public:
  WeightUpdate(Backward& backward, const TrainedLayer& layer, const LiveLayer& live)
      : context_(backward.context),
        kernels_(backward.kernels),
        products_(backward.planner.kernels.products),
        layer_(layer),
        node_(context_.graph.forward.nodes[layer.node]),
        shape_(context_.graph.forward, node_),
        lanes_(backward.lanes()),
        pairs_(ceil_div(shape_.pixels(), 2)),
        rounds_(live.rounds),
        input_zero_byte_(zero_byte(context_.graph.forward[node_.inputs[0]])),
        gradient_(backward.gradients[layer.gradient]),
        input_(backward.planner.read(node_.inputs[0], Arrangement::kBlocked)) {
    find_pixels();
    for (int64_t block = 0; block < gradient_.blocks(); ++block) {
      const int64_t end = std::min(shape_.output.channels, (block + 1) * lanes_);
      const int64_t step = shape_.is_depthwise() ? shape_.output.channels : shape_.group_outputs();
      for (int64_t first = block * lanes_; first < end; first = (first / step + 1) * step)
        add_tile(backward, live, first, std::min(end, (first / step + 1) * step));
    }
    size_t most_weights = 0;
    for (const Tile& tile : tiles_)
      most_weights = std::max(most_weights, tile.patch_offsets.size());
    patches_ = backward.planner.scratch(patch_offset(shape_.window.taps(), 0));
    paired_gradient_ = backward.planner.scratch(pairs_ * 4 * lanes_);
    sums_ = backward.planner.scratch(static_cast<int64_t>(most_weights) * 4 * lanes_);
  }

  std::vector<BufferId> buffers() const {
    return {input_.buffer, gradient_.buffer, patches_, paired_gradient_, sums_};
  }

  /// Adds to `changes` how far each channel's weights are from the originals, in all.
  void run(const Work& work, int32_t exponent, int32_t* changes) {
    for (int64_t tap = 0; tap < shape_.window.taps(); ++tap) {
      for (int64_t block = 0; block < input_.blocks(); ++block) {
        kernels_.pair_pixels({work[input_.buffer] + block * input_.block_bytes,
                              &input_pixels_[tap * 2 * pairs_], pairs_, input_zero_byte_,
                              work[patches_] + patch_offset(tap, block * lanes_)});
      }
    }
    const training::Updater updater(context_.graph, layer_.weights, context_.lesson, exponent,
                                    context_.state);
    for (Tile& tile : tiles_) {
      compute_sums(work, tile);
      update(tile, updater, work.as<int32_t>(sums_), changes + tile.block * lanes_);
    }
  }

  void write_deltas() const {
    training::State& state = context_.state;
    training::with_delta_type(layer_.weights, [&]<typename Delta>(Delta) {
      for (const Tile& tile : tiles_) {
        for (int64_t at = 0; at < std::ssize(tile.deltas); ++at) {
          if (tile.first_delta[at % lanes_] < 0) continue;
          const int64_t index = tile.first_delta[at % lanes_] + at / lanes_;
          state.at<Delta>(layer_.weights.offset)[index] = static_cast<Delta>(tile.deltas[at]);
          if (!tile.pending.empty())
            state.at<int32_t>(layer_.weights.pending_offset)[index] = tile.pending[at];
        }
      }
    });
  }

 private:
  /// Patches are the input under each tap, as [tap][block][pair of pixels][lane].
  int64_t patch_offset(int64_t tap, int64_t channel) const {
    return ((tap * input_.blocks() + channel / lanes_) * pairs_ * lanes_ + channel % lanes_) * 4;
  }

  void find_pixels() {
    input_pixels_.assign(shape_.window.taps() * 2 * pairs_, -1);
    gradient_pixels_.assign(2 * pairs_, -1);
    int64_t pixel = 0;
    for_each_pixel(shape_.output, [&](int64_t sample, int64_t y, int64_t x) {
      shape_.window.for_each_tap(shape_.input, y, x, [&](int64_t tap, int64_t row, int64_t column) {
        input_pixels_[tap * 2 * pairs_ + pixel] = static_cast<int32_t>(
            input_.offset((sample * shape_.input.height + row) * shape_.input.width + column, 0));
      });
      gradient_pixels_[pixel] = static_cast<int32_t>(gradient_.offset(pixel, 0));
      ++pixel;
    });
    for (int64_t pair = 0; pair < pairs_; ++pair)
      pair_offsets_.push_back(static_cast<int32_t>(pair * 4 * lanes_));
  }

  /// Those of an output channel's group that train.
  std::span<const int32_t> trained_inputs(int64_t output) const {
    const std::vector<int32_t>& all = layer_.input_channels;
    const int64_t first = output / shape_.group_outputs() * shape_.depth();
    return {std::lower_bound(all.begin(), all.end(), first),
            std::lower_bound(all.begin(), all.end(), first + shape_.depth())};
  }

  /// For the output channels [first, end).
  void add_tile(Backward& backward, const LiveLayer& live, int64_t first, int64_t end) {
    Tile tile{.block = first / lanes_};
    const std::vector<int32_t> own_lane = {static_cast<int32_t>(first)};
    const std::span<const int32_t> inputs =
        shape_.is_depthwise() ? own_lane : trained_inputs(first);
    if (inputs.empty()) return;
    const int64_t taps = shape_.window.taps();
    for (int64_t tap = 0; tap < taps; ++tap) {
      for (const int32_t input : inputs) {
        WeightPlaces& places =
            tile.places.emplace_back(places_of(backward, live, tile.block, tap, input));
        places.noise = static_cast<uint32_t>(tile.patch_offsets.size()) * firmware::Noise::kStride;
        tile.patch_offsets.push_back(static_cast<int32_t>(patch_offset(tap, input)));
      }
    }
    tile.patch_offsets.resize(tile.places.size() + kPixelGroup, 0);

    ConstantPool& pool = backward.planner.constants();
    tile.originals = pool.allocate<int8_t>(tile.places.size() * lanes_);
    tile.deltas = pool.allocate<int16_t>(tile.originals.size());
    if (context_.graph.accumulation > 1) tile.pending = pool.allocate<int32_t>(tile.deltas.size());
    tile.first_delta.fill(-1);
    const Value& weights = context_.graph.forward[node_.inputs[1]];
    for (int64_t output = first; output < end; ++output) {
      const int64_t lane = output % lanes_;
      tile.zero_points[lane] = weights.encoding.zero_point(output);
      const int8_t* code = &weights.constant->values<int8_t>()[output * taps * shape_.depth()];
      for (int64_t tap = 0, at = lane; tap < taps; ++tap, code += shape_.depth()) {
        for (const int32_t input : inputs)
          tile.originals[std::exchange(at, at + lanes_)] = code[input % shape_.depth()];
      }
      if (trained_inputs(output).empty()) continue;
      tile.first_delta[lane] = std::exchange(deltas_, deltas_ + std::ssize(tile.places));
      tile.scalings[lane] = context_.graph.scaling(layer_, output);
    }
    tiles_.push_back(std::move(tile));
  }

  WeightPlaces places_of(const Backward& backward, const LiveLayer& live, int64_t block,
                         int64_t tap, int64_t input) const {
    const int64_t vector = block * shape_.window.taps() + tap;
    const bool is_lanewise = shape_.is_depthwise();
    WeightPlaces places{live.places[is_lanewise ? vector : vector * shape_.input.channels + input]};
    const auto through = backward.weights.find(layer_.node);
    if (through == backward.weights.end()) return places;
    if (is_lanewise) {
      places.backward = through->second.vectors + vector * 4 * lanes_;
      return places;
    }
    const std::vector<Panel>& panels = through->second.panels;
    const Panel& panel = *std::partition_point(
        panels.begin(), panels.end(),
        [&](const Panel& each) { return each.first_block + each.blocks <= input / lanes_; });
    const int64_t step = tap * ceil_div(shape_.output.channels, 2) + block * lanes_ / 2;
    places.backward_stride = static_cast<int32_t>(panel.blocks * 4 * lanes_);
    places.backward = const_cast<std::byte*>(panel.weights) + step * places.backward_stride +
                      (input - panel.first_block * lanes_) * 4;
    return places;
  }

  void compute_sums(const Work& work, const Tile& tile) const {
    kernels_.pair_pixels({work[gradient_.buffer] + tile.block * gradient_.block_bytes,
                          gradient_pixels_.data(), pairs_, -1, work[paired_gradient_]});
    products_({.panel = {.blocks = 1,
                         .steps = static_cast<int32_t>(pairs_),
                         .offsets = pair_offsets_.data(),
                         .weights = work[paired_gradient_]},
               .reading = shape_.is_depthwise() ? Reading::kLanes : Reading::kWord,
               .input = work[patches_],
               .pixel_offsets = tile.patch_offsets.data(),
               .pixels = std::ssize(tile.places),
               .sums = work[sums_]});
  }

  void update(Tile& tile, const training::Updater& updater, int32_t* sums, int32_t* changes) const {
    alignas(kVectorAlignment) Lanes<int32_t> multipliers;
    alignas(kVectorAlignment) Lanes<uint32_t> noise;
    for (int64_t lane = 0; lane < lanes_; ++lane) {
      multipliers[lane] = updater.pace.multiplier(tile.scalings[lane]);
      noise[lane] = updater.noise.at(static_cast<uint32_t>(tile.first_delta[lane]));
    }
    for (size_t first = 0; first < tile.pending.size(); first += lanes_) {
      for (int64_t lane = 0; lane < lanes_; ++lane) {
        int32_t& pending = tile.pending[first + lane];
        pending = firmware::accumulated(pending, sums[first + lane], multipliers[lane]);
        if (updater.ends_batch) sums[first + lane] = std::exchange(pending, 0);
      }
    }
    if (!updater.ends_batch) return;
    if (!tile.pending.empty()) multipliers.fill(firmware::kPendingMultiplier);
    const int64_t channels = std::min(lanes_, shape_.output.channels - tile.block * lanes_);
    kernels_.update({.count = std::ssize(tile.places),
                     .places = tile.places.data(),
                     .sums = reinterpret_cast<const std::byte*>(sums),
                     .originals = tile.originals.data(),
                     .deltas = tile.deltas.data(),
                     .multipliers = multipliers.data(),
                     .noise = noise.data(),
                     .zero_points = tile.zero_points.data(),
                     .changes = changes,
                     .delta_bytes = layer_.weights.element_bytes,
                     .fraction_bits = firmware::fraction_bits(layer_.weights.element_bytes),
                     .rounds = rounds_,
                     .pairs = static_cast<int32_t>(ceil_div(channels, 2))});
  }

  StepContext& context_;
  const TrainingKernels& kernels_;
  void (*products_)(const ProductsCall&);
  const TrainedLayer& layer_;
  const Node& node_;
  const LayerShape shape_;
  const int64_t lanes_;
  /// Of pixels.
  const int64_t pairs_;
  const int rounds_;
  const int32_t input_zero_byte_;
  const Stored gradient_;
  const Stored input_;

  /// For PairingCall; the input has a list for each tap.
  std::vector<int32_t> input_pixels_;
  std::vector<int32_t> gradient_pixels_;
  std::vector<int32_t> pair_offsets_;
  std::vector<Tile> tiles_;
  /// How many the tiles so far hold.
  int64_t deltas_ = 0;
  BufferId patches_;
  BufferId paired_gradient_;
  BufferId sums_;
};

}  // namespace

void lower_update(Backward& backward, const TrainedLayer& layer, const LiveLayer& live) {
  Planner& planner = backward.planner;
  StepContext& context = backward.context;
  const int64_t lanes = backward.lanes();
  const int64_t channels = layer.biases.count;
  std::shared_ptr<WeightUpdate> weights;
  if (layer.weights.count > 0) {
    weights = std::make_shared<WeightUpdate>(backward, layer, live);
    context.write_deltas.emplace_back([weights] { weights->write_deltas(); });
  }

  const std::span<int32_t> scalings = planner.constants().allocate<int32_t>(channels);
  const std::span<uint32_t> first_biases = planner.constants().allocate<uint32_t>(channels);
  const std::span<int32_t> changes =
      planner.constants().allocate<int32_t>(round_up(channels, lanes));
  for (int64_t channel = 0; channel < channels; ++channel) {
    scalings[channel] = context.graph.scaling(layer, channel);
    first_biases[channel] = live.biases[channel / lanes][channel % lanes];
  }
  // The kernels' sums are of bytes, and a packed bias takes off what the input's zero adds to them.
  const uint32_t input_zero = zero_byte(planner.graph[planner.graph.nodes[layer.node].inputs[0]]) -
                              planner.kernels.byte_offset;

  const auto run = [=, &context, &layer, biases = live.biases,
                    totals = backward.totals[layer.gradient]](const Work& work) {
    const int32_t exponent = context.loss.exponent + context.ranges[layer.gradient].level;
    const training::Updater updater(context.graph, layer.biases, context.lesson, exponent,
                                    context.state);
    updater.update({totals, scalings.size()}, scalings);
    if (weights) {
      std::fill(changes.begin(), changes.end(), 0);
      weights->run(work, exponent, changes.data());
    }
    if (!updater.ends_batch) return;
    const int16_t* deltas = context.state.at<int16_t>(layer.biases.offset);
    const uint32_t unit = 1U << layer.bias_shift;
    int64_t channel = 0;
    for (uint32_t* packed : biases) {
      for (const int64_t end = std::min(channels, channel + lanes); channel < end; ++channel)
        *packed++ = first_biases[channel] + deltas[channel] * unit - changes[channel] * input_zero;
    }
  };
  planner.add({{"update"}, run}, weights ? weights->buffers() : std::vector<BufferId>());
}

}  // namespace dunnock::cpu
