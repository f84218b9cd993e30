// Writes seeded graphs of every operator into a folder, with raw inputs and outputs beside them,
// for test_onnx_export.py to give to ONNX Runtime.
#include <fmt/core.h>

#include "core/files.h"
#include "formats/write_onnx.h"
#include "graph/reference.h"
#include "passes/pipeline.h"
#include "tests/support/random_cases.h"

namespace dunnock::testing {
namespace {

void save_tensors(const std::vector<Tensor>& tensors, const std::string& stem) {
  for (size_t i = 0; i < tensors.size(); ++i)
    write_file(fmt::format("{}{}", stem, i), as_chars(tensors[i].bytes()));
}

void save_cases(std::string_view folder) {
  for (const std::string_view family : kOperatorFamilies) {
    for (uint64_t seed = 0; seed < (family == "Unary" || family == "Binary" ? 100 : 16); ++seed) {
      const Case test =
          random_operator(family, seed, {.quantized = seed % 2 == 0, .max_elements = 1000});
      const std::string stem = fmt::format("{}/{}-{}", folder, family, seed);
      write_file(stem + ".onnx", write_onnx(to_channels_first(normalize(test.graph))));
      save_tensors(test.inputs, stem + ".input");
      save_tensors(run_reference(test.graph, test.inputs), stem + ".output");
    }
  }
}

}  // namespace
}  // namespace dunnock::testing

int main(int count, char** arguments) {
  if (count != 2) return 2;
  dunnock::testing::save_cases(arguments[1]);
}
