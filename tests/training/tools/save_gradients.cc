// save_gradients MODEL SAMPLE.npz OUT.onnx writes an int8 model's gradients as the weights of a
// float one. The sample has `x`, and a `label` or `targets`.
#include "core/files.h"
#include "data/npz.h"
#include "formats/read_model.h"
#include "formats/write_onnx.h"
#include "passes/pipeline.h"
#include "passes/training/selection.h"
#include "tests/support/gradients.h"

int main(int count, char** arguments) {
  using namespace dunnock;
  if (count != 4) return 2;
  const Graph model = normalize(read_model(arguments[1]));
  std::map<std::string, Tensor> sample = read_npz(read_file(arguments[2]));
  const bool has_label = sample.contains("label");
  const Loss loss = has_label ? Loss::kCrossEntropy : Loss::kMeanSquaredError;
  const training::TrainingGraph graph = training::differentiate(
      model, training::full_selection(model, loss), {loss, dunnock::testing::kNeverSettles});
  const std::vector<int32_t> targets =
      has_label ? std::vector<int32_t>()
                : training::target_codes(graph, sample["targets"].values<float>());
  const training::Lesson lesson{has_label ? static_cast<int32_t>(sample["label"].get(0)) : 0,
                                targets};
  write_file(arguments[3], write_onnx(to_channels_first(dunnock::testing::measured_gradients(
                               graph, {&sample["x"], 1}, lesson))));
}
