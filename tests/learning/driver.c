/* Uses an export with spare classes through its C interface, for test_trainable.py.
   `driver learn` writes flash.bin, and `driver load` reads it. Both then print a run's outputs. */

#include <assert.h>
#include <math.h>
#include <stdio.h>
#include <string.h>

#include "model.h"

static uint8_t cells[16384];
static uint8_t before[MODEL_STATE_BYTES];

static int read_cells(void* context, uint32_t offset, void* data, uint32_t bytes) {
  memcpy(data, (uint8_t*)context + offset, bytes);
  return 0;
}
static int write_cells(void* context, uint32_t offset, const void* data, uint32_t bytes) {
  memcpy((uint8_t*)context + offset, data, bytes);
  return 0;
}
static int erase_cells(void* context, uint32_t offset) {
  memset((uint8_t*)context + offset, 0xff, 1024);
  return 0;
}
static const model_flash flash = {cells,      sizeof cells, 1024,       8,
                                  read_cells, write_cells,  erase_cells};

static void show(int label) {
  for (int i = 0; i < MODEL_INPUT_SIZE; ++i)
    model_input()[i] = model_quantize_input((float)(i * (label + 1) % 37 - 18 + 6 * label) / 32);
}

static int is_unchanged(void) { return memcmp(before, model_state, sizeof before) == 0; }

static void learn(void) {
  const int added = model_classes_in_use();
  assert(model_load(&flash) == MODEL_NO_CHECKPOINT);
  assert(model_train(-1, NULL) == MODEL_BAD_ARGUMENT &&
         model_train(added, NULL) == MODEL_BAD_ARGUMENT);
  assert(model_set_rate(-1) != MODEL_OK && model_set_rate(NAN) != MODEL_OK);
  assert(is_unchanged());

  assert(model_add_class() == added && model_set_rate(0.02F) == MODEL_OK);
  float first = 0;
  float last = 0;
  for (int step = 0; step < 200; ++step) {
    show(step % 2 * added);
    assert(model_train(step % 2 * added, step == 1 ? &first : &last) == MODEL_OK);
    if (step % 100 == 99) assert(model_save(&flash) == MODEL_OK);
  }
  assert(last < first && model_steps() == 200 && model_self_test() == -1);
  for (int label = 0; label <= added; label += added) {
    show(label);
    assert(model_predict() == label);
  }

  while (model_add_class() >= 0) continue;
  assert(model_classes_in_use() == MODEL_MOST_CLASSES);
  model_forget();
  assert(is_unchanged() && model_classes_in_use() == added);
}

int main(int count, char** words) {
  const int learns = count > 1 && strcmp(words[1], "learn") == 0;
  FILE* file = fopen("flash.bin", learns ? "wb" : "rb");
  if (learns) learn();
  assert(learns ? fwrite(cells, sizeof cells, 1, file) : fread(cells, 1, sizeof cells, file));
  const int status = model_load(&flash);
  assert(status == MODEL_OK || is_unchanged());
  show(0);
  model_run();
  printf("%d", status);
  for (int i = 0; i < model_classes_in_use(); ++i)
    printf(" %.9g", model_dequantize_output(model_output()[i]));
  return fclose(file);
}
