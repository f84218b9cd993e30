// What a program on an emulated board can do. None of it calls the C library, so that whatever a
// program takes from there is counted as the model's.
#pragma once

#include <stdint.h>

#include "messages.h"

namespace board {

/// The program. It has failed unless it returns true.
bool main();

/// Takes the next bytes that the host sent. Returns false at their end.
bool receive(void* data, uint32_t bytes);
void send(const void* data, uint32_t bytes);

__attribute__((always_inline)) inline Time now() {
  const auto* counters = reinterpret_cast<const volatile uint32_t*>(BOARD_COUNTERS);
  return {counters[6], counters[5]};
}

/// Calls a function on a painted stack, between two readings of the time.
Call timed(void (*function)());

}  // namespace board
