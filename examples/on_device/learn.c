/* Learns from a stream of grey images, and keeps what it has learned over a reset.

   Two files stand in for the hardware: stream.bin for the camera and the button that gives the
   label, and flash.bin for the flash. On the emulated board they are reached by semihosting. */

#include <stdio.h>
#include <string.h>

#include "model.h"

enum { kSectorBytes = 4096, kSamplesForEachSave = 250 };

static int read_flash(void* file, uint32_t offset, void* data, uint32_t bytes) {
  memset(data, 0xff, bytes); /* Past its end, the file counts as erased. */
  if (fseek(file, (long)offset, SEEK_SET) != 0) return 1;
  return fread(data, 1, bytes, file) < bytes && ferror((FILE*)file);
}

static int write_flash(void* file, uint32_t offset, const void* data, uint32_t bytes) {
  return fseek(file, (long)offset, SEEK_SET) != 0 || fwrite(data, bytes, 1, file) != 1;
}

static int erase_flash(void* file, uint32_t offset) {
  static uint8_t erased[kSectorBytes];
  memset(erased, 0xff, sizeof erased);
  return write_flash(file, offset, erased, sizeof erased);
}

/* A sample is a label and then the pixels, a byte each. Returns the label, or EOF. */
static int read_sample(FILE* stream) {
  static const float mean[] = MODEL_INPUT_MEAN;
  static const float std[] = MODEL_INPUT_STD;
  const int label = fgetc(stream);
  for (int i = 0; i < MODEL_INPUT_SIZE; ++i) {
    const int pixel = fgetc(stream);
    if (pixel == EOF) return EOF;
    model_input()[i] = model_quantize_input(((float)pixel - mean[0]) / std[0]);
  }
  return label;
}

int main(void) {
  FILE* stream = fopen("stream.bin", "rb");
  FILE* file = fopen("flash.bin", "r+b");
  if (file == NULL) file = fopen("flash.bin", "w+b");
  if (stream == NULL || file == NULL) {
    puts("stream.bin or flash.bin cannot be opened");
    return 1;
  }
  const uint32_t sectors = (MODEL_CHECKPOINT_BYTES + kSectorBytes - 1) / kSectorBytes;
  const model_flash flash = {
      file, 2 * sectors * kSectorBytes, kSectorBytes, 32, read_flash, write_flash, erase_flash};

  const int status = model_load(&flash);
  if (status == MODEL_OK) {
    printf("going on from step %lu\n", (unsigned long)model_steps());
  } else {
    printf("starting from the exported model (status %d)\n", status);
  }

  float total = 0;
  for (int label; (label = read_sample(stream)) != EOF;) {
    while (label >= model_classes_in_use() && model_add_class() >= 0) continue;
    model_set_rate(0.03F / (1 + (float)model_steps() / 500));
    float loss;
    if (model_train(label, &loss) != MODEL_OK) {
      printf("there is no room for the class %d\n", label);
      return 1;
    }
    total += loss;
    if (model_steps() % kSamplesForEachSave != 0) continue;
    printf("step %lu: mean loss %.3f\n", (unsigned long)model_steps(), total / kSamplesForEachSave);
    total = 0;
    if (model_save(&flash) != MODEL_OK || fflush(file) != 0) return 1;
  }
  return 0;
}
