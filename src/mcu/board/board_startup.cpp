// Reset, faults, and semihosting: the emulator's door to the files "input" and "output".

#include "board.h"

extern "C" uint32_t board_stack_start[], board_stack_end[];
extern "C" void board_reset();

namespace board {
namespace {

enum Service : uint32_t { kOpen = 1, kPrint = 4, kWrite = 5, kRead = 6, kExit = 0x18 };

uint32_t input_file;
uint32_t output_file;

uint32_t ask_host(Service service, const void* argument) {
  register uint32_t r0 asm("r0") = service;
  register const void* r1 asm("r1") = argument;
  asm volatile("bkpt 0xab" : "+r"(r0) : "r"(r1) : "memory");
  return r0;
}

uint32_t ask_host(Service service, uintptr_t first, uintptr_t second, uintptr_t third) {
  const uintptr_t arguments[] = {first, second, third};
  return ask_host(service, arguments);
}

template <uint32_t kBytes>
uint32_t open(const char (&name)[kBytes], uint32_t mode) {
  return ask_host(kOpen, reinterpret_cast<uintptr_t>(name), mode, kBytes - 1);
}

void stop(bool has_succeeded) {
  constexpr uintptr_t kApplicationExit = 0x20026;
  ask_host(kExit, reinterpret_cast<void*>(has_succeeded ? kApplicationExit : 0));
}

void fault() {
  ask_host(kPrint, "the core took a fault");
  stop(false);
}

struct Vectors {
  uint32_t* stack;
  void (*handlers[6])();
};

__attribute__((section(".vectors"), used))
const Vectors kVectors = {board_stack_end, {board_reset, fault, fault, fault, fault, fault}};

}  // namespace

bool receive(void* data, uint32_t bytes) {
  return ask_host(kRead, input_file, reinterpret_cast<uintptr_t>(data), bytes) == 0;
}

void send(const void* data, uint32_t bytes) {
  ask_host(kWrite, output_file, reinterpret_cast<uintptr_t>(data), bytes);
}

Call timed(void (*function)()) {
  constexpr uint32_t kPaint = 0xa5c3e187;
  uint32_t* top;
  asm volatile("mov %0, sp" : "=r"(top));
  for (volatile uint32_t* word = board_stack_start; word != top; ++word) *word = kPaint;

  Call call;
  asm volatile(
      "ldr %0, [%4, #0x18]\n ldr %1, [%4, #0x14]\n"
      "blx %5\n"
      "ldr %2, [%4, #0x18]\n ldr %3, [%4, #0x14]"
      : "=&r"(call.start.ticks), "=&r"(call.start.hundredths), "=&r"(call.end.ticks),
        "=&r"(call.end.hundredths)
      : "r"(BOARD_COUNTERS), "r"(function)
      : "r0", "r1", "r2", "r3", "r12", "lr", "cc", "memory");

  const volatile uint32_t* deepest = board_stack_start;
  while (deepest != top && *deepest == kPaint) ++deepest;
  call.stack_bytes = (top - deepest) * sizeof *top;
  return call;
}

}  // namespace board

// For programs that are built with -fstack-protector.
uintptr_t __stack_chk_guard = 0x5ca1ab1e;
extern "C" void __stack_chk_fail() { board::fault(); }

void board_reset() {
  using namespace board;
#ifdef __ARM_FP
  *reinterpret_cast<volatile uint32_t*>(0xe000ed88) |= 0xf << 20;  // CPACR: the FPU and Helium on
  asm volatile("dsb\n isb");
#endif
  constexpr uint32_t kReadBinary = 1;
  constexpr uint32_t kWriteBinary = 5;
  input_file = open("input", kReadBinary);
  output_file = open("output", kWriteBinary);
  stop(board::main());
}
