#include "mcu/cores/core.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "core/error.h"
#include "dunnock/target.h"

namespace dunnock::mcu {
namespace {

struct TargetCore {
  std::string_view target;
  const Core& (*core)();
};

constexpr std::array kTargetCores = {
    TargetCore{"portable", nullptr},
    TargetCore{"cortex-m4", dsp_core},
    TargetCore{"cortex-m7", dsp_core},
    TargetCore{"cortex-m55", helium_core},
};

}  // namespace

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

const Core* core_for(std::string_view target) {
  const auto* found = std::ranges::find(kTargetCores, target, &TargetCore::target);
  if (found == kTargetCores.end()) {
    refuse("there is no firmware for the target '{}'; choose one of {}", target,
           fmt::join(target_names(), ", "));
  }
  return found->core == nullptr ? nullptr : &found->core();
}

}  // namespace dunnock::mcu

namespace dunnock {

std::vector<std::string_view> target_names() {
  std::vector<std::string_view> names(mcu::kTargetCores.size());
  std::ranges::transform(mcu::kTargetCores, names.begin(), &mcu::TargetCore::target);
  return names;
}

}  // namespace dunnock
