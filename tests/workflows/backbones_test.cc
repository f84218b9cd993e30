#include "cpu/engine.h"
#include "formats/read_model.h"
#include "graph/reference.h"
#include "passes/pipeline.h"
#include "tests/support/shared.h"
#include "workflows/verify/inputs.h"

namespace dunnock::testing {
namespace {

TEST(Int8Backbones, GiveTheReferenceBytesOnEveryInstructionSet) {
  SKIP_WITHOUT_SHARED();
  for (const char* file :
       {"mcunet-5fps.int8.onnx", "mbv2-w0.35.int8.onnx", "proxyless-w0.3.int8.onnx",
        "mbv1-w0.25.int8.tflite", "mbv1-w0.25.uint8.tflite"}) {
    const Graph loaded = normalize(read_model(shared_path("models/backbones") / file));
    Random random(1);
    const std::vector<Tensor> inputs = generate_inputs(loaded, Pattern::kSmooth, random);
    const std::vector<Tensor> expected = run_reference(loaded, inputs);
    const Graph optimized = optimize(loaded);
    for (const Isa isa : available_isas()) {
      // Dequantized outputs are exact too, so there is no tolerance.
      EXPECT_TRUE(cpu::Engine(optimized, {isa}).run(inputs) == expected)
          << file << " on " << name_of(isa);
    }
  }
}

}  // namespace
}  // namespace dunnock::testing
