// What a program on an emulated board can do. None of it calls the C library, so that whatever a
// program takes from there is counted as the model's.
#pragma once

#include <stdint.h>

namespace board {

/// The program. It has failed unless it returns true.
bool main();

/// Takes the next bytes that the host sent. Returns false at their end.
bool receive(void* data, uint32_t bytes);
void send(const void* data, uint32_t bytes);

struct Time {
  /// Of the counter that follows executed instructions. It wraps after about a billion of them.
  uint32_t ticks;
  /// Of a second. They tell how often `ticks` has wrapped.
  uint32_t hundredths;
};

/// Always the same two instructions, so that they can be taken off an interval.
__attribute__((always_inline)) inline Time now() {
  Time time;
  asm volatile("ldr %0, [%2, #0x18]\n ldr %1, [%2, #0x14]"
               : "=&r"(time.ticks), "=&r"(time.hundredths)
               : "r"(BOARD_COUNTERS)
               : "memory");
  return time;
}

struct Call {
  Time start;
  Time end;
};

/// Calls a function between two readings of the time, which lie three instructions further apart
/// than the function is long.
Call timed(void (*function)());

}  // namespace board
