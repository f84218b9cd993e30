// Trains the export named "model". The host's half is src/mcu/training/device_learner.cc.

#include "harness.h"

#ifdef MODEL_INPUT_ROW_BYTES
#define BOARD_ROWS read_row, nullptr,
#else
#define BOARD_ROWS
#endif

namespace board {
namespace {

Lesson lesson;
float loss;

#if defined(MODEL_MOST_CLASSES)
void receive_targets() {}
void train() { model_train(BOARD_ROWS lesson.label, &loss); }
#elif defined(MODEL_RECONSTRUCTS)
void receive_targets() {}
void train() { model_train(BOARD_ROWS & loss); }
#else
int32_t targets[MODEL_OUTPUT_SIZE];
void receive_targets() { receive(targets, sizeof targets); }
void train() { model_train(BOARD_ROWS targets, &loss); }
#endif

}  // namespace

bool main() {
  // So that checkpoints count as flash.
  if (model_save(nullptr) == MODEL_OK || model_load(nullptr) == MODEL_OK) return false;
  receive(model_state, MODEL_STATE_BYTES);
  Report report = prepare();
  while (receive(&lesson, sizeof lesson)) {
    model_set_rate(lesson.rate);
    model_set_seed(lesson.seed);
    receive_targets();
    receive_inputs();
    const Call call = timed(train);
    const uint64_t units = model_loss_units();
    send(&call, sizeof call);
    send(&units, sizeof units);
  }
  send_report(report);
  send(model_state, MODEL_STATE_BYTES);
  return true;
}

}  // namespace board
