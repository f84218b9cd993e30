#include "mcu/cores/core.h"

#include <algorithm>

namespace dunnock::mcu {

bool Convolution::shares_multiplier() const {
  return std::ranges::all_of(rescales, [&](const firmware::Rescale& rescale) {
    return rescale.multiplier == rescales[0].multiplier && rescale.shift == rescales[0].shift;
  });
}

int64_t Convolution::least_pixels(int64_t band) const {
  return ((output.batch * output.height - 1) % band + 1) * output.width;
}

int64_t Convolution::tiles(int64_t band, int64_t tile) const {
  const int64_t whole_bands = (output.batch * output.height - 1) / band;
  return whole_bands * ceil_div(band * output.width, tile) + ceil_div(least_pixels(band), tile);
}

void InnerLoops::name_in(Kernel& kernel) const {
  kernel.headers.emplace_back(header);
  kernel.types.emplace_back("Core", type);
}

}  // namespace dunnock::mcu
