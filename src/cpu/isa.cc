#include "dunnock/isa.h"

#include <algorithm>
#include <array>

#if defined(__x86_64__)
#include <cpuid.h>
#elif defined(__aarch64__) && defined(__linux__)
#include <sys/auxv.h>
#endif

#include "core/error.h"
#include "cpu/kernels.h"

namespace dunnock {
namespace cpu {

// Constants, so that no code built for an instruction set runs before that set is detected.
extern const Kernels kPortableKernels;
extern const Kernels kAvx2Kernels;
extern const Kernels kAvxVnniKernels;
extern const Kernels kAvx512VnniKernels;
extern const Kernels kAvx512Kernels;
extern const Kernels kNeonKernels;

namespace {

#if defined(__x86_64__)
/// Not every compiler's __builtin_cpu_supports knows it. Asked once, as CPUID is slow in a virtual
/// machine.
[[maybe_unused]] bool has_avx_vnni() {
  static const bool has = [] {
    unsigned features = 0;
    unsigned unused = 0;
    return __get_cpuid_count(7, 1, &features, &unused, &unused, &unused) != 0 &&
           (features & 1U << 4) != 0;
  }();
  return has;
}
#endif

/// Null if this machine cannot run them.
const Kernels* find_kernels(Isa isa) {
#if defined(__x86_64__)
  const bool has_avx2 = __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") &&
                        __builtin_cpu_supports("bmi2");
  const bool has_avx512 =
      has_avx2 && __builtin_cpu_supports("avx512vl") && __builtin_cpu_supports("avx512bw") &&
      __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512vnni");
  if (isa == Isa::kAvx2 && has_avx2) return &kAvx2Kernels;
#ifndef DUNNOCK_ONE_SET_FOR_EACH_WIDTH
  if (isa == Isa::kAvxVnni && has_avx2 && has_avx_vnni()) return &kAvxVnniKernels;
  if (isa == Isa::kAvx512Vnni && has_avx512) return &kAvx512VnniKernels;
#endif
  if (isa == Isa::kAvx512 && has_avx512 && __builtin_cpu_supports("avx512vbmi"))
    return &kAvx512Kernels;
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
  constexpr std::array kNames = {"portable", "avx2", "avxvnni", "avx512vnni", "avx512", "neon"};
  return kNames[static_cast<size_t>(isa)];
}

std::vector<Isa> available_isas() {
  std::vector<Isa> isas = {Isa::kAvx512, Isa::kAvx512Vnni, Isa::kAvxVnni,
                           Isa::kAvx2,   Isa::kNeon,       Isa::kPortable};
  std::erase_if(isas, [](Isa isa) { return cpu::find_kernels(isa) == nullptr; });
  return isas;
}

}  // namespace dunnock
