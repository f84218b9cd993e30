// Tiles, packs and prices convolutions for firmware/dsp.h.

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <bit>
#include <set>

#include "mcu/cores/core.h"

namespace dunnock::mcu {
namespace {

constexpr int64_t kMostDspPixels = 6;
/// An inner loop has to leave room in a 4 KB instruction cache.
constexpr int64_t kMostDspLoopBytes = 3000;
constexpr int64_t kMostLoadOffset = 4095;
/// More channels at once save few instructions, and are not worth more RAM than this.
constexpr int64_t kUsefulColumnBytes = 2048;

/// Calling a tile's function, and its own beginning and end.
constexpr int64_t kTileCallInstructions = 24;
constexpr int64_t kTileFrameBytes = 32;

bool shifts_left(const Convolution& convolution) {
  return std::ranges::min(convolution.rescales, {}, &firmware::Rescale::shift).shift < 1;
}

/// DUNNOCK_END_TILE, and the load of the bias.
int64_t epilogue_instructions(const Convolution& convolution, int64_t pixels) {
  return 9 + 4 * pixels + (pixels > 3 ? 1 : 0) + (shifts_left(convolution) ? 3 + pixels : 0);
}

int8_t weight_zero_point(const Convolution& convolution) {
  return convolution.is_asymmetric() ? convolution.weight_zero_points[0] : 0;
}

/// Of DUNNOCK_WIDEN.
int64_t widening_instructions(const Convolution& convolution) {
  return convolution.is_asymmetric() ? 2 : 1;
}

/// Four weights that add nothing to a sum.
std::array<int8_t, 4> no_weights(const Convolution& convolution) {
  const int8_t zero = weight_zero_point(convolution);
  return {zero, zero, zero, zero};
}

/// Equal where the function's template arguments are.
std::string routine_name(const Convolution& convolution, std::string_view function,
                         const std::vector<int64_t>& arguments) {
  return fmt::format("{} {} {} {}", function, fmt::join(arguments, " "), shifts_left(convolution),
                     weight_zero_point(convolution));
}

class PackedWords {
 public:
  void add(int32_t word) { words_.push_back(word); }
  /// The bytes 0 and 2 become one pair of factors, and 1 and 3 another.
  void add(std::array<int8_t, 4> bytes) { add(std::bit_cast<int32_t>(bytes)); }
  Array array() const { return {"constants", "uint32_t", Tensor({std::ssize(words_)}, words_)}; }

 private:
  std::vector<int32_t> words_;
};

Array shifts_of(std::span<const firmware::Rescale> rescales) {
  std::vector<int8_t> shifts(rescales.size());
  std::ranges::transform(rescales, shifts.begin(),
                         [](const firmware::Rescale& rescale) { return rescale.shift - 1; });
  return array_of("shifts", shifts);
}

/// A convolution as a product of patches and weights, in steps of four inputs.
class DspProduct {
 public:
  DspProduct(const Convolution& convolution, int64_t pixels)
      : convolution_(convolution),
        pixels_(pixels),
        joins_runs_(joining_saves(convolution) > 0),
        run_length_(joins_runs_ ? convolution.depth() : convolution.run_length()),
        steps_in_run_(ceil_div(run_length_, 4)),
        steps_(convolution.depth() / run_length_ * steps_in_run_) {
    const int64_t unrolled = pixels == 1 ? 4 : 8;
    loop_steps_ = steps_ > 2 * unrolled ? unrolled : 0;
    first_steps_ = loop_steps_ == 0 ? steps_ : (steps_ - 1) % unrolled + 1;
  }

  Price price(int64_t band) const {
    const int64_t channels = convolution_.output.channels;
    const int64_t loops = loop_steps_ == 0 ? 0 : (steps_ - first_steps_) / loop_steps_;
    const int64_t sums = steps_ * step_instructions() + 3 * loops;
    const int64_t tile = pixels_ == 1
                             ? ceil_div(channels, 4) * (sums + 60)
                             : channels * (sums + epilogue_instructions(convolution_, pixels_)) +
                                   kTileCallInstructions;
    const int64_t joined_words = joins_runs_ ? steps_ + 1 : 0;
    const int64_t widening =
        pixels_ * (steps_ * 9 / 2 + 6 * convolution_.runs() + 3 * joined_words);
    return {convolution_.tiles(band, pixels_) * (tile + widening),
            4 * (2 * steps_ + joined_words) * pixels_};
  }

  void pack(Kernel& kernel) const {
    kernel.constants.insert(kernel.constants.end(), {{"kSteps", steps_},
                                                     {"kFirstSteps", first_steps_},
                                                     {"kLoopSteps", loop_steps_},
                                                     {"kJoinsRuns", joins_runs_}});
    kernel.routines[routine_name(convolution_, "product", {pixels_, first_steps_, loop_steps_})] =
        4 * ((first_steps_ + loop_steps_) * step_instructions() +
             epilogue_instructions(convolution_, pixels_)) +
        kTileFrameBytes;
    kernel.code_bytes += 300;
    if (pixels_ == 1) return pack_by_four_channels(kernel);
    PackedWords words;
    for (int64_t channel = 0; channel < convolution_.output.channels; ++channel) {
      words.add(convolution_.rescales[channel].bias);
      for (int64_t step = 0; step < steps_; ++step) words.add(weights(channel, step));
      words.add(convolution_.rescales[channel].multiplier);
    }
    kernel.arrays.insert(kernel.arrays.end(), {words.array(), shifts_of(convolution_.rescales)});
  }

 private:
  /// For each pixel: the steps that padding would have taken, less the copying.
  static int64_t joining_saves(const Convolution& convolution) {
    const int64_t padded_steps = convolution.runs() * ceil_div(convolution.run_length(), 4);
    const int64_t steps_saved = padded_steps - ceil_div(convolution.depth(), 4);
    return steps_saved * (3 * convolution.output.channels + 4) - 2 * padded_steps - 6;
  }

  int64_t step_instructions() const {
    const int64_t widening = 2 * widening_instructions(convolution_);
    return pixels_ == 1 ? 10 + 4 * widening : 1 + widening + ceil_div(pixels_, 2) + 2 * pixels_;
  }

  std::array<int8_t, 4> weights(int64_t channel, int64_t step) const {
    std::array<int8_t, 4> bytes = no_weights(convolution_);
    if (channel >= convolution_.output.channels) return bytes;
    const int64_t in_run = step % steps_in_run_ * 4;
    const int64_t first =
        channel * convolution_.depth() + step / steps_in_run_ * run_length_ + in_run;
    std::copy_n(&convolution_.weights[first], std::min<int64_t>(4, run_length_ - in_run),
                bytes.begin());
    return bytes;
  }

  void pack_by_four_channels(Kernel& kernel) const {
    const std::span<const firmware::Rescale> rescales = convolution_.rescales;
    PackedWords words;
    for (int64_t first = 0; first < std::ssize(rescales); first += 4) {
      for (int64_t channel = first; channel < first + 4; ++channel) {
        words.add(channel < std::ssize(rescales) ? rescales[channel].bias : 0);
      }
      for (int64_t step = 0; step < steps_; ++step) {
        for (int64_t i = 0; i < 4; ++i) words.add(weights(first + i, step));
      }
    }
    const bool is_shared = convolution_.shares_multiplier();
    const auto distinct = rescales.first(is_shared ? 1 : rescales.size());
    std::vector<int32_t> multipliers(distinct.size());
    std::ranges::transform(distinct, multipliers.begin(), &firmware::Rescale::multiplier);
    kernel.constants.emplace_back("kSharesMultiplier", is_shared);
    kernel.arrays.insert(kernel.arrays.end(), {words.array(), shifts_of(distinct),
                                               array_of("multipliers", multipliers)});
    kernel.code_bytes += 160;
  }

  const Convolution& convolution_;
  int64_t pixels_;
  bool joins_runs_;
  int64_t run_length_;
  int64_t steps_in_run_;
  int64_t steps_;
  int64_t first_steps_;
  int64_t loop_steps_;
};

/// A depthwise convolution over pairs of rows.
class DspDepthwise {
 public:
  DspDepthwise(const Convolution& convolution, int64_t pixels, int64_t channels)
      : convolution_(convolution),
        x_(convolution.window.x),
        pixels_(pixels),
        channels_(channels),
        pairs_(ceil_div(convolution.window.y.size, 2)),
        columns_(columns_under(convolution.output.width)),
        columns_read_(std::clamp<int64_t>(columns_ - x_.pad_before, 0, convolution.input.width)) {}

  bool is_possible() const {
    return 4 * columns_under(pixels_) * pairs_ * channels_ <= kMostLoadOffset &&
           tile_bytes() <= kMostDspLoopBytes &&
           (channels_ == 4 ||
            (channels_ <= convolution_.output.channels && scratch_bytes() <= kUsefulColumnBytes));
  }

  Price price(int64_t band) const {
    const ImageShape& output = convolution_.output;
    const int64_t rows = output.batch * output.height;
    const int64_t groups = ceil_div(output.channels, channels_);
    const int64_t singles = convolution_.window.y.size % 2;
    const int64_t column = channels_ / 4 * (9 * pairs_ - 3 * singles) + 5 * pairs_;
    const int64_t widening = groups * (columns_read_ * column + 20 * pairs_);
    const int64_t tiles = ceil_div(output.width, pixels_) *
                          (output.channels * tile_instructions() + groups * kTileCallInstructions);
    const int64_t padding = (columns_ - columns_read_) * pairs_ * channels_ + 30;
    return {rows * (widening + tiles) + ceil_div(rows, band) * padding, scratch_bytes()};
  }

  void pack(Kernel& kernel) const {
    const int64_t height = convolution_.window.y.size;
    PackedWords words;
    for (int64_t channel = 0; channel < convolution_.output.channels; ++channel) {
      std::vector<std::array<int8_t, 4>> taps(weight_words(), no_weights(convolution_));
      for (int64_t tap = 0; tap < convolution_.depth(); ++tap) {
        const int64_t y = tap / x_.size;
        const int64_t place = y / 2 * x_.size + tap % x_.size;
        taps[place / 2][place % 2 + y % 2 * 2] =
            convolution_.weights[channel * convolution_.depth() + tap];
      }
      words.add(convolution_.rescales[channel].bias);
      for (const std::array<int8_t, 4>& bytes : taps) words.add(bytes);
      words.add(convolution_.rescales[channel].multiplier);
    }
    kernel.arrays.insert(kernel.arrays.end(), {words.array(), shifts_of(convolution_.rescales)});
    kernel.constants.insert(
        kernel.constants.end(),
        {{"kChannelsAtOnce", channels_}, {"kColumns", columns_}, {"kColumnsRead", columns_read_}});
    kernel.routines[routine_name(convolution_, "depthwise",
                                 {pixels_, pairs_, channels_, x_.size, x_.stride, x_.dilation})] =
        tile_bytes();
    kernel.routines[fmt::format("dsp interleave {}", channels_)] = 15 * channels_ + 64;
    kernel.code_bytes += 400 + 40 * height;
    kernel.extra_stack_bytes += 4 * height;
  }

 private:
  int64_t columns_under(int64_t pixels) const { return (pixels - 1) * x_.stride + x_.span(); }
  int64_t weight_words() const { return ceil_div(pairs_ * x_.size, 2); }
  int64_t scratch_bytes() const { return channels_ + 4 * columns_ * pairs_ * channels_; }
  int64_t tile_bytes() const { return 4 * tile_instructions() + kTileFrameBytes; }

  int64_t tile_instructions() const {
    int64_t loads = 0;
    for (int64_t first = 0; first < x_.size; first += 4) {
      std::set<int64_t> columns;
      for (int64_t tap = first; tap < std::min(first + 4, x_.size); ++tap) {
        for (int64_t pixel = 0; pixel < pixels_; ++pixel) columns.insert(x_.position(pixel, tap));
      }
      loads += std::ssize(columns);
    }
    return pairs_ * (loads + x_.size * (pixels_ + widening_instructions(convolution_))) +
           weight_words() + epilogue_instructions(convolution_, pixels_) + 1;
  }

  const Convolution& convolution_;
  Slide x_;
  int64_t pixels_;
  int64_t channels_;
  int64_t pairs_;
  int64_t columns_;
  int64_t columns_read_;
};

class DspCore final : public Core {
 public:
  InnerLoops loops() const override { return {"Dsp", "dsp.h"}; }
  InnerLoops learning_loops() const override { return kDspLearningLoops; }

  std::optional<Tiling> tile(const Convolution& convolution, int64_t band) const override {
    const std::vector<int8_t>& zero_points = convolution.weight_zero_points;
    if (std::ranges::count(zero_points, weight_zero_point(convolution)) < std::ssize(zero_points))
      return std::nullopt;
    std::optional<Tiling> best;
    const auto consider = [&](const Tiling& tiling) {
      if (!best || tiling.price.instructions < best->price.instructions) best = tiling;
    };
    const bool is_depthwise = convolution.is_depthwise();
    const int64_t room = is_depthwise ? convolution.output.width : convolution.least_pixels(band);
    for (int64_t pixels = 1; pixels <= std::min(room, kMostDspPixels); ++pixels) {
      if (!is_depthwise) {
        consider({pixels, 1, DspProduct(convolution, pixels).price(band)});
        continue;
      }
      for (const int64_t channels : {4, 8, 16}) {
        const DspDepthwise depthwise(convolution, pixels, channels);
        if (depthwise.is_possible()) consider({pixels, channels, depthwise.price(band)});
      }
    }
    return best;
  }

  void pack(const Convolution& convolution, const Tiling& tiling, Kernel& kernel) const override {
    kernel.routines["dsp helpers"] = 160;
    kernel.constants.insert(kernel.constants.end(),
                            {{"kShiftsLeft", shifts_left(convolution)},
                             {"kWeightZeroPoint", weight_zero_point(convolution)}});
    if (convolution.is_depthwise()) {
      DspDepthwise(convolution, tiling.pixels, tiling.channels).pack(kernel);
    } else {
      DspProduct(convolution, tiling.pixels).pack(kernel);
    }
  }

  double add_instructions() const override { return 6.5; }
};

}  // namespace

const Core& dsp_core() {
  static const DspCore kCore;
  return kCore;
}

}  // namespace dunnock::mcu
