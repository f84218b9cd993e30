// Convolutions and dense layers go to the target's core if it takes them, and else to the portable.

#include <algorithm>
#include <memory>
#include <numeric>

#include "mcu/kernels/finish.h"
#include "mcu/rescale.h"

namespace dunnock::mcu {
namespace {

/// As many as stay in the registers of a 32-bit Arm core.
constexpr int64_t kPortableSums = 6;
constexpr int64_t kPortableTile = 4;
/// If more of a layer's channels than one in this many have to be redone, the portable core is
/// faster.
constexpr size_t kChannelsForEachRedone = 3;

class ConvolutionLowering {
 public:
  ConvolutionLowering(const Site& site, Convolution convolution)
      : convolution_(std::move(convolution)),
        weights_(site.graph[site.operand(1)].constant),
        dtype_(site.output().encoding.dtype) {
    describe(site);
    if (site.is_float()) {
      use_portable_core("float", "PlainWeights<Self>");
      kernel_.arrays.push_back(array_of("biases", *site.graph[site.operand(2)].constant));
      finish_floats(site, "FloatBiased<Self>", kernel_);
    } else {
      choose_integer_core(site);
    }
  }

  Price price(int64_t band) const {
    const Tiling chosen = tiling(band);
    Price price = chosen.price;
    price.instructions += redo_instructions_;
    if (!gathers()) return price;
    price.instructions += convolution_.tiles(band, chosen.pixels) *
                          (35 + convolution_.runs() * (20 + 8 * chosen.pixels));
    price.scratch_bytes = round_up(price.scratch_bytes, 4) + border_bytes();
    return price;
  }

  std::vector<Kernel> kernels(int64_t band) const {
    const Tiling chosen = tiling(band);
    Kernel kernel = kernel_;
    kernel.constants.emplace_back("kTile", chosen.pixels);
    kernel.scratch = {{"Scratch", DType::kUint8}};
    if (gathers()) {
      kernel.scratch.push_back({"Border", dtype_, round_up(chosen.price.scratch_bytes, 4)});
      kernel.code_bytes += 900;
    }
    use_core(core_, kernel);
    if (core_ == nullptr) {
      kernel.constants.emplace_back("kChannelsAtOnce", chosen.channels);
      kernel.code_bytes += chosen.pixels * chosen.channels * (kernel_.code_bytes + 100) + 800;
    } else {
      core_->pack(convolution_, chosen, kernel);
    }
    std::vector<Kernel> kernels{std::move(kernel)};
    if (redo_) kernels.push_back(*redo_);
    return kernels;
  }

 private:
  bool gathers() const { return !convolution_.is_depthwise() && !convolution_.is_pointwise(); }
  int64_t run_bytes() const {
    return convolution_.run_length() * static_cast<int64_t>(size_of(dtype_));
  }
  int64_t border_bytes() const { return convolution_.window.is_padded() ? run_bytes() : 0; }

  void describe(const Site& site) {
    kernel_.function = gathers()                     ? "convolve"
                       : convolution_.is_depthwise() ? "convolve_depthwise"
                                                     : "convolve_pointwise";
    kernel_.headers = {"convolution.h"};
    kernel_.tensors = {{"Input", site.input_id()}, {"Output", site.node.output}};
    describe_window(convolution_.input, convolution_.output, convolution_.window, kernel_);
    kernel_.constants.insert(
        kernel_.constants.end(),
        {{"kGroups", convolution_.groups},
         {"kRuns", convolution_.runs()},
         {"kRunLength", convolution_.run_length()},
         {"kPadding", site.is_float() ? 0 : site.input().encoding.zero_point()}});
  }

  void choose_integer_core(const Site& site) {
    const Encoding encoding = site.input(1).encoding;
    convolution_.weights = weights_->values<int8_t>();
    const std::vector<Requantization> channels = channel_requantizations(site.graph, site.node);
    const int64_t input_zero_point = site.input().encoding.zero_point();
    const int64_t depth = convolution_.depth();
    std::vector<int64_t> excess;
    std::vector<int8_t> zero_points;
    for (int64_t channel = 0; channel < std::ssize(channels); ++channel) {
      const std::span<const int8_t> weights = convolution_.weights.subspan(channel * depth, depth);
      zero_points.push_back(static_cast<int8_t>(encoding.zero_point(channel)));
      excess.push_back(input_zero_point * std::accumulate(weights.begin(), weights.end(),
                                                          -depth * zero_points.back()));
    }
    const bool is_symmetric = std::ranges::count(zero_points, 0) == std::ssize(zero_points);
    if (!is_symmetric) convolution_.weight_zero_points = zero_points;
    if (offer_to_core(site, channels, excess)) return;
    use_portable_core("int32_t",
                      is_symmetric ? "PlainWeights<Self>" : "WeightsWithZeroPoints<Self>");
    if (!is_symmetric) {
      kernel_.arrays.push_back(array_of("weight_zero_points", zero_points));
    }
    finish_instructions_ = finish_sums(site, channels, excess, kernel_);
  }

  bool offer_to_core(const Site& site, std::span<const Requantization> channels,
                     std::span<const int64_t> excess) {
    if (site.core == nullptr || (convolution_.groups > 1 && !convolution_.is_depthwise()))
      return false;
    std::vector<int32_t> unfit;
    if (std::optional<std::vector<firmware::Rescale>> rescales = fit_rescales(channels)) {
      convolution_.rescales = std::move(*rescales);
    } else {
      if (convolution_.is_asymmetric()) return false;
      for (int32_t channel = 0; channel < std::ssize(channels); ++channel) {
        const std::optional<firmware::Rescale> rescale = fit_rescale(channels[channel]);
        if (!rescale) unfit.push_back(channel);
        if (unfit.size() * kChannelsForEachRedone > channels.size()) return false;
        convolution_.rescales.push_back(rescale.value_or(firmware::Rescale{.shift = 1}));
      }
    }
    fold_into_biases(excess, convolution_.rescales);
    if (!site.core->tile(convolution_, 1)) return false;
    core_ = site.core;
    if (!unfit.empty()) redo_exactly(site, unfit, channels, excess);
    describe_codes(site, kernel_);
    return true;
  }

  void redo_exactly(const Site& site, const std::vector<int32_t>& unfit,
                    std::span<const Requantization> channels, std::span<const int64_t> excess) {
    const int64_t depth = convolution_.depth();
    std::vector<int8_t> weights;
    std::vector<Requantization> their_channels;
    std::vector<int64_t> their_excess;
    for (const int32_t channel : unfit) {
      std::ranges::copy(convolution_.weights.subspan(channel * depth, depth),
                        std::back_inserter(weights));
      their_channels.push_back(channels[channel]);
      their_excess.push_back(excess[channel]);
    }
    Kernel& kernel = redo_.emplace(kernel_);
    kernel.function = "convolve_exact_channels";
    kernel.headers = {"exact_channels.h"};
    kernel.constants.emplace_back("kCount", std::ssize(unfit));
    kernel.arrays = {array_of("channels", unfit), array_of("weights", weights)};
    kernel.code_bytes = 800;
    const int64_t each = 4 * depth + 12 * convolution_.window.taps() +
                         finish_sums(site, their_channels, their_excess, kernel);
    redo_instructions_ = convolution_.pixels() * std::ssize(unfit) * each;
  }

  void use_portable_core(const char* sum, const char* weights) {
    Tensor values = *weights_;
    values.reshape({convolution_.output.channels, convolution_.depth()});
    if (convolution_.is_depthwise()) values = transposed(values, {1, 0});
    kernel_.arrays.push_back(array_of("weights", std::move(values)));
    kernel_.types.insert(kernel_.types.end(), {{"Sum", sum}, {"Weights", weights}});
  }

  Tiling tiling(int64_t band) const {
    if (core_ != nullptr) return core_->tile(convolution_, band).value();
    const int64_t channels = convolution_.output.channels;
    const int64_t depth = convolution_.depth();
    if (convolution_.is_depthwise()) {
      const int64_t each = channels * (4 * depth + finish_instructions_) + 8 * depth;
      return {std::min(kPortableTile, channels),
              1,
              {convolution_.pixels() * each,
               4 * depth + channels * static_cast<int64_t>(size_of(dtype_))}};
    }
    Tiling best{.price = {INT64_MAX}};
    for (int64_t pixels = 1; pixels <= std::min(kPortableTile, convolution_.least_pixels(band));
         ++pixels) {
      const int64_t patch_bytes = gathers() ? pixels * convolution_.runs() * run_bytes() : 0;
      for (const int64_t at_once : {1, 2, 4}) {
        const int64_t sums = pixels * at_once;
        if (sums > kPortableSums || channels / convolution_.groups % at_once != 0) break;
        const int64_t block = depth * (sums + pixels + at_once + 1) + sums * finish_instructions_;
        const int64_t instructions =
            convolution_.tiles(band, pixels) * (channels / at_once * block + 2 * patch_bytes);
        if (instructions < best.price.instructions)
          best = {pixels, at_once, {instructions, patch_bytes}};
      }
    }
    return best;
  }

  Convolution convolution_;
  std::shared_ptr<const Tensor> weights_;
  DType dtype_;
  const Core* core_ = nullptr;
  /// What does not depend on the band.
  Kernel kernel_;
  int64_t finish_instructions_ = 10;
  std::optional<Kernel> redo_;
  int64_t redo_instructions_ = 0;
};

Lowering lower_convolution(const Site& site, const Convolution& convolution) {
  const auto lowering = std::make_shared<const ConvolutionLowering>(site, convolution);
  return {{read_through(convolution.window, site)},
          true,
          [lowering](int64_t band) { return lowering->price(band); },
          [lowering](int64_t band) { return lowering->kernels(band); }};
}

}  // namespace

Lowering lower(const Conv& op, const Site& site) {
  return lower_convolution(site, {ImageShape::of(site.input().shape),
                                  ImageShape::of(site.output().shape), op.window, op.groups});
}

Lowering lower(const Dense& /*op*/, const Site& site) {
  const auto as_image = [](const Shape& shape) {
    return ImageShape{1, row_count(shape), row_length(shape) / shape.back(), shape.back()};
  };
  return lower_convolution(site, {as_image(site.input().shape), as_image(site.output().shape)});
}

}  // namespace dunnock::mcu
