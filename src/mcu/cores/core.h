// The compiler's half of a core. Its other half is a struct in firmware/ that has the inner loops.
#pragma once

#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "firmware/rescale.h"
#include "mcu/kernel.h"
#include "schedule/row_schedule.h"

namespace dunnock::mcu {

/// A Conv or a Dense, which is a 1x1 window over its rows.
struct Convolution {
  ImageShape input;
  ImageShape output;
  Window window;
  int64_t groups = 1;

  /// [output channels, window height, window width, input channels / groups].
  std::span<const int8_t> weights;
  /// One for each output channel, or none if all are 0.
  std::vector<int8_t> weight_zero_points;
  /// One for each output channel. The input's zero point is folded into the bias, so sums are of
  /// plain codes, and padding holds the zero point.
  std::vector<firmware::Rescale> rescales;

  bool is_asymmetric() const { return !weight_zero_points.empty(); }
  bool is_depthwise() const {
    return groups > 1 && groups == input.channels && groups == output.channels;
  }
  /// Each output pixel needs the input pixel in its own place.
  bool is_pointwise() const { return window == Window{} && groups == 1; }
  /// Products in one sum.
  int64_t depth() const { return window.taps() * input.channels / groups; }
  /// A patch is gathered in runs that lie together in the input: its rows or, if dilated, its taps.
  int64_t run_length() const {
    return input.channels * (window.x.dilation == 1 ? window.x.size : 1);
  }
  int64_t runs() const { return window.taps() * input.channels / run_length(); }
  /// Whether all channels have one multiplier and one shift.
  bool shares_multiplier() const;

  int64_t pixels() const { return output.batch * output.height * output.width; }
  /// The fewest pixels in one call, when each computes `band` rows and the last what is left.
  int64_t least_pixels(int64_t band) const;
  /// Tiles in all calls together. The last of each call overlaps the one before it.
  int64_t tiles(int64_t band, int64_t tile) const;
};

/// How a core runs a convolution.
struct Tiling {
  /// The layer's kTile: output pixels at once. Unless the layer is depthwise or pointwise, it is at
  /// most least_pixels().
  int64_t pixels = 1;
  /// Channels at once, for the core's own use.
  int64_t channels = 1;
  /// Of the core's loops over the whole layer. The shared loops add their own.
  Price price;
};

/// A struct in firmware/, and its header.
struct InnerLoops {
  std::string_view type;
  std::string_view header;

  /// As the kernel's type Core.
  void name_in(Kernel& kernel) const;
};

constexpr InnerLoops kPortableLoops{"Portable", "portable.h"};
constexpr InnerLoops kPortableLearningLoops{"PortableLearning", "learning_portable.h"};
constexpr InnerLoops kDspLearningLoops{"DspLearning", "learning_dsp.h"};

class Core {
 public:
  virtual ~Core() = default;

  virtual InnerLoops loops() const = 0;
  /// For the layers that train or that a gradient passes.
  virtual InnerLoops learning_loops() const { return kPortableLearningLoops; }

  /// Nothing, whatever the band, leaves the layer to the portable core. So are all layers left that
  /// have other groups than one or depthwise, or many channels that tie.
  virtual std::optional<Tiling> tile(const Convolution& convolution, int64_t band) const = 0;
  /// Adds the packed weights, any constants of the core's own, and the size of its code.
  virtual void pack(const Convolution& convolution, const Tiling& tiling, Kernel& kernel) const = 0;

  /// For each element of an int8 addition.
  virtual double add_instructions() const = 0;
};

const Core& dsp_core();
const Core& helium_core();

}  // namespace dunnock::mcu
