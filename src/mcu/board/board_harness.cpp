// Runs the export named "model" once, as the host asks. The host's half is
// src/mcu/emulator/device.cc.

#include "harness.h"

namespace board {
namespace {

Request request;
Time resumed;

void observe(void* /*context*/, int layer, int32_t offset, const void* data, int32_t bytes) {
  const Band band = {resumed, now(), layer, offset, request == Request::kTrace ? bytes : 0};
  send(&band, sizeof band);
  send(data, band.bytes);
  resumed = now();
}

#ifdef MODEL_INPUT_ROW_BYTES
void run() { model_run(read_row, nullptr); }
void run_observed() { model_run_observed(read_row, observe, nullptr); }
#else
#ifdef MODEL_STATE_COUNT
constexpr auto run = model_step;
#else
constexpr auto run = model_run;
#endif
void run_observed() { model_run_observed(observe, nullptr); }
#endif

}  // namespace

bool main() {
  Report report = prepare();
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

  send_report(report);
  for (int i = 0; i < MODEL_OUTPUT_COUNT; ++i) send(model_output_at(i), receive_size());
#ifdef MODEL_STATE_COUNT
  for (int i = 0; i < MODEL_STATE_COUNT; ++i) send(model_state_at(i), receive_size());
#endif
  return true;
}

}  // namespace board
