// Whatever the bytes are, reading ends in a graph or an Error. Sanitizers watch for the rest.
#include "core/error.h"
#include "core/files.h"
#include "core/random.h"
#include "formats/read_model.h"
#include "formats/write_onnx.h"
#include "graph/check.h"
#include "passes/pipeline.h"
#include "tests/support/random_cases.h"
#include "tests/support/shared.h"

namespace dunnock::testing {
namespace {

bool is_refused(const std::string& bytes) {
  Graph graph;
  try {
    graph = parse_model(bytes);
  } catch (const Error&) {
    return true;
  }
  check(graph);
  return false;
}

/// Small numbers and the ends of a byte reach more checks than random ones.
char telling_byte(Random& random) {
  constexpr std::array<uint8_t, 8> kBytes = {0, 1, 2, 3, 4, 0x7f, 0x80, 0xff};
  return static_cast<char>(random.chance(0.5) ? kBytes[random.integer(0, 7)] : random.next());
}

void expect_survives_damage(const std::string& whole, int rounds) {
  ASSERT_FALSE(is_refused(whole));
  Random random(whole.size());
  int refusals = 0;
  for (int round = 0; round < rounds; ++round) {
    std::string bytes = whole;
    for (int64_t edits = random.integer(1, 3); edits > 0; --edits) {
      bytes[random.integer(0, std::ssize(bytes) - 1)] = telling_byte(random);
    }
    refusals += is_refused(bytes) ? 1 : 0;
  }
  EXPECT_GT(refusals, 0);
  for (size_t size = 0; size < whole.size() * 9 / 10; size += 1 + whole.size() / 100) {
    EXPECT_TRUE(is_refused(whole.substr(0, size))) << "cut to " << size << " bytes";
  }
}

TEST(DamagedFile, OfEachSavedOperator) {
  for (const std::string_view family : kOperatorFamilies) {
    for (uint64_t seed = 0; seed < 2; ++seed) {
      SCOPED_TRACE(family);
      const Case test =
          random_operator(family, seed, {.quantized = seed == 0, .max_elements = 100});
      expect_survives_damage(write_onnx(to_channels_first(normalize(test.graph))), 200);
    }
  }
}

TEST(DamagedFile, OfRealModels) {
  SKIP_WITHOUT_SHARED();
  for (const char* name : {"tflite-micro/hello_world.int8.tflite",
                           "tflite-micro/micro_speech.int8.tflite", "mlperf-tiny/kws.int8.tflite",
                           "varied/mnist-cntk.f32.onnx", "varied/micro_kws.qoperator.onnx"}) {
    SCOPED_TRACE(name);
    expect_survives_damage(read_file(shared_path("models") / name), 500);
  }
}

}  // namespace
}  // namespace dunnock::testing
