// Preloaded into a process, this hides AVX-512, AVX-VNNI and AMX from it. Linux can make the CPUID
// instruction fault, and the handler then answers in its place.
#include <asm/prctl.h>
#include <cpuid.h>
#include <sys/syscall.h>
#include <ucontext.h>
#include <unistd.h>

#include <csignal>
#include <cstdio>
#include <cstring>

namespace {

bool allow_cpuid(bool is_allowed) {
  return syscall(SYS_arch_prctl, ARCH_SET_CPUID, is_allowed) == 0;
}

void answer_cpuid(int /*signal*/, siginfo_t* fault, void* context) {
  greg_t* registers = static_cast<ucontext_t*>(context)->uc_mcontext.gregs;
  const void* instruction = reinterpret_cast<void*>(registers[REG_RIP]);
  if (fault->si_code != SI_KERNEL || std::memcmp(instruction, "\x0f\xa2", 2) != 0) {
    std::signal(SIGSEGV, SIG_DFL);
    return;
  }
  const auto leaf = static_cast<unsigned>(registers[REG_RAX]);
  const auto part = static_cast<unsigned>(registers[REG_RCX]);
  unsigned a = 0, b = 0, c = 0, d = 0;
  allow_cpuid(true);
  __cpuid_count(leaf, part, a, b, c, d);
  allow_cpuid(false);
  // Leaf 7 lists everything since AVX2. These came with it.
  if (leaf == 7) {
    b &= part == 0 ? bit_FSGSBASE | bit_BMI | bit_AVX2 | bit_BMI2 : 0;
    a = c = d = 0;
  }
  registers[REG_RAX] = a;
  registers[REG_RBX] = b;
  registers[REG_RCX] = c;
  registers[REG_RDX] = d;
  registers[REG_RIP] += 2;
}

[[gnu::constructor]] void hold_to_avx2() {
  struct sigaction action {};
  action.sa_sigaction = answer_cpuid;
  action.sa_flags = SA_SIGINFO;
  sigaction(SIGSEGV, &action, nullptr);
  if (allow_cpuid(false)) return;
  std::perror("CPUID cannot be made to fault");
  _exit(1);
}

}  // namespace
