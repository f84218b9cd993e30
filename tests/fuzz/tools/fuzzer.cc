// usage: fuzzer READER CORPUS [libFuzzer's flags]. It adds the seeds to the folder CORPUS.
//        fuzzer READER FILE...                     It runs those files once.
#include <fmt/core.h>

#include <cstdlib>

#include "core/files.h"
#include "tests/fuzz/harness.h"

namespace {

const dunnock::fuzz::Harness* chosen = nullptr;

void add_seeds(const std::filesystem::path& corpus) {
  const dunnock::fuzz::Files seeds = chosen->seeds();
  for (size_t i = 0; i < seeds.size(); ++i)
    dunnock::write_file(corpus / fmt::format("seed{}", i), seeds[i]);
}

}  // namespace

extern "C" {

size_t LLVMFuzzerMutate(uint8_t* data, size_t size, size_t room);

int LLVMFuzzerInitialize(int* count, char*** arguments) {
  for (const dunnock::fuzz::Harness* harness : dunnock::fuzz::kHarnesses) {
    if (*count > 2 && harness->name == (*arguments)[1]) chosen = harness;
  }
  if (chosen == nullptr) {
    fmt::print(stderr, "usage: fuzzer onnx|tflite|arrays|plans|checkpoints CORPUS|FILE...\n");
    std::exit(2);
  }
  (*arguments)[1] = (*arguments)[0];
  ++*arguments;
  --*count;
  if (std::filesystem::is_directory((*arguments)[1])) add_seeds((*arguments)[1]);
  return 0;
}

int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  dunnock::fuzz::accepts(*chosen, {reinterpret_cast<const char*>(data), size});
  return 0;
}

/// libFuzzer's own changes, the harness's, or one after the other.
size_t LLVMFuzzerCustomMutator(uint8_t* data, size_t size, size_t room, unsigned seed) {
  dunnock::Random random(seed);
  if (random.chance(0.5)) {
    size = LLVMFuzzerMutate(data, size, room);
    if (random.chance(0.7)) return size;
  }
  char* bytes = reinterpret_cast<char*>(data);
  return chosen->mutate({bytes, size}, random).copy(bytes, room);
}
}
