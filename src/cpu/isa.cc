#include "dunnock/isa.h"

#include <algorithm>
#include <array>

#if defined(__aarch64__) && defined(__linux__)
#include <sys/auxv.h>
#endif

#include "core/error.h"
#include "cpu/kernels.h"

namespace dunnock {
namespace cpu {

// Constants, so that no code built for an instruction set runs before that set is detected.
extern const Kernels kPortableKernels;
extern const Kernels kAvx2Kernels;
extern const Kernels kAvx512Kernels;
extern const Kernels kNeonKernels;

namespace {

/// Null if this machine cannot run them.
const Kernels* find_kernels(Isa isa) {
#if defined(__x86_64__)
  const bool has_avx2 = __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") &&
                        __builtin_cpu_supports("bmi2");
  const bool has_avx512 =
      has_avx2 && __builtin_cpu_supports("avx512vl") && __builtin_cpu_supports("avx512bw") &&
      __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512vnni") &&
      __builtin_cpu_supports("avx512vbmi");
  if (isa == Isa::kAvx2 && has_avx2) return &kAvx2Kernels;
  if (isa == Isa::kAvx512 && has_avx512) return &kAvx512Kernels;
#elif defined(__aarch64__) && defined(__linux__)
  if (isa == Isa::kNeon && (getauxval(AT_HWCAP) & HWCAP_ASIMDDP) != 0) return &kNeonKernels;
#elif defined(__aarch64__) && defined(__ARM_FEATURE_DOTPROD)
  if (isa == Isa::kNeon) return &kNeonKernels;
#endif
  return isa == Isa::kPortable ? &kPortableKernels : nullptr;
}

}  // namespace

const Kernels& kernels_for(Isa isa) {
  const Kernels* kernels = find_kernels(isa);
  if (kernels == nullptr) {
    refuse("this processor does not run {}; the fastest that it runs is {}", name_of(isa),
           name_of(available_isas().front()));
  }
  return *kernels;
}

}  // namespace cpu

std::string_view name_of(Isa isa) {
  constexpr std::array kNames = {"portable", "avx2", "avx512", "neon"};
  return kNames[static_cast<size_t>(isa)];
}

std::vector<Isa> available_isas() {
  std::vector<Isa> isas = {Isa::kAvx512, Isa::kAvx2, Isa::kNeon, Isa::kPortable};
  std::erase_if(isas, [](Isa isa) { return cpu::find_kernels(isa) == nullptr; });
  return isas;
}

}  // namespace dunnock
