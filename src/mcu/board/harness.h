// What the programs that drive an export named "model" have in common.
#pragma once

#include "board.h"
#include "src/model.h"

// From link.ld.
extern "C" uint8_t board_flash_start[], board_flash_end[], board_guard_start[], board_arena_start[],
    board_arena_end[], board_guard_end[], board_data_start[], board_data_end[], board_statics_end[];

namespace board {

inline uint8_t litter_at(const uint8_t* place) {
  return static_cast<uint8_t>(reinterpret_cast<uintptr_t>(place) * 0x9e3779b1 >> 24);
}

inline bool is_untouched(const uint8_t* start, const uint8_t* end) {
  while (start != end && *start == litter_at(start)) ++start;
  return start == end;
}

inline uint32_t receive_size() {
  uint32_t size = 0;
  receive(&size, sizeof size);
  return size;
}

#ifdef MODEL_INPUT_ROW_BYTES
template <typename T>
void read_row(void* /*context*/, int32_t /*row*/, T* pixels) {
  receive(pixels, MODEL_INPUT_ROW_BYTES);
}
inline void receive_inputs() { receive_size(); }
#else
inline void receive_inputs() {
  for (int i = 0; i < MODEL_INPUT_COUNT; ++i) receive(model_input_at(i), receive_size());
#ifdef MODEL_STATE_COUNT
  for (int i = 0; i < MODEL_STATE_COUNT; ++i) receive(model_state_at(i), receive_size());
#endif
}
#endif

/// Litters the guards, and runs the self-test if there is to be one.
inline Report prepare() {
  // The arena too, so that nothing gets away with reading what it has not written.
  for (uint8_t* place = board_guard_start; place != board_guard_end; ++place) {
    *place = litter_at(place);
  }
  Report report;
  report.self_test = -1;
#ifdef BOARD_SELF_TEST
  report.self_test = model_self_test();
#endif
  return report;
}

inline void send_report(Report& report) {
  report.flash_bytes = (board_flash_end - board_flash_start) + (board_data_end - board_data_start);
  report.static_bytes =
      (board_arena_end - board_arena_start) + (board_statics_end - board_data_start);
  report.guards_are_whole = is_untouched(board_guard_start, board_arena_start) &&
                            is_untouched(board_arena_end, board_guard_end);
  send(&report, sizeof report);
}

}  // namespace board
