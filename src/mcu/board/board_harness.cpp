// Runs the export named "model" once, as the host asks. The host's half is src/mcu/device.cc.

#include "board.h"
#include "src/model.h"

// From link.ld.
extern "C" uint8_t board_flash_start[], board_flash_end[], board_guard_start[], board_arena_start[],
    board_arena_end[], board_guard_end[], board_data_start[], board_data_end[], board_statics_end[];

namespace board {
namespace {

Request request;
Time resumed;

uint8_t litter_at(const uint8_t* place) {
  return static_cast<uint8_t>(reinterpret_cast<uintptr_t>(place) * 0x9e3779b1 >> 24);
}

bool is_untouched(const uint8_t* start, const uint8_t* end) {
  while (start != end && *start == litter_at(start)) ++start;
  return start == end;
}

uint32_t receive_size() {
  uint32_t size = 0;
  receive(&size, sizeof size);
  return size;
}

void observe(void* /*context*/, int layer, int32_t offset, const void* data, int32_t bytes) {
  const Band band = {resumed, now(), layer, offset, request == Request::kTrace ? bytes : 0};
  send(&band, sizeof band);
  send(data, band.bytes);
  resumed = now();
}

#ifdef MODEL_INPUT_ROW_BYTES
template <typename T>
void read_row(void* /*context*/, int32_t /*row*/, T* pixels) {
  receive(pixels, MODEL_INPUT_ROW_BYTES);
}
void receive_inputs() { receive_size(); }
void run() { model_run(read_row, nullptr); }
void run_observed() { model_run_observed(read_row, observe, nullptr); }
#else
void receive_inputs() {
  for (int i = 0; i < MODEL_INPUT_COUNT; ++i) receive(model_input_at(i), receive_size());
}
constexpr auto run = model_run;
void run_observed() { model_run_observed(observe, nullptr); }
#endif

}  // namespace

bool main() {
  // The arena too, so that nothing gets away with reading what it has not written.
  for (uint8_t* place = board_guard_start; place != board_guard_end; ++place) {
    *place = litter_at(place);
  }
  Report report;
  report.self_test = -1;
#ifdef BOARD_SELF_TEST
  report.self_test = model_self_test();
#endif
  receive(&request, sizeof request);
  receive_inputs();
  if (request == Request::kRun) {
    report.call = timed(run);
  } else {
    resumed = now();
    run_observed();
  }
  const Band last = {{}, {}, Band::kNoMore, 0, 0};
  send(&last, sizeof last);

  report.flash_bytes = (board_flash_end - board_flash_start) + (board_data_end - board_data_start);
  report.static_bytes =
      (board_arena_end - board_arena_start) + (board_statics_end - board_data_start);
  report.guards_are_whole = is_untouched(board_guard_start, board_arena_start) &&
                            is_untouched(board_arena_end, board_guard_end);
  send(&report, sizeof report);
  for (int i = 0; i < MODEL_OUTPUT_COUNT; ++i) send(model_output_at(i), receive_size());
  return true;
}

}  // namespace board
