#include <algorithm>
#include <cmath>
#include <numbers>

#include "core/error.h"
#include "passes/training/differentiate.h"
#include "passes/traits.h"

namespace dunnock::training {
namespace {

/// The value that a model's output is made from by conversions, reshapes and, if the loss has its
/// own, a softmax.
ValueId loss_operand(const Graph& graph, const Uses& uses, Loss loss) {
  ValueId operand = graph.outputs[0];
  for (ValueId id = operand; uses.writer[id] != Uses::kNone;) {
    const Node& node = graph.nodes[uses.writer[id]];
    const bool is_skipped = loss == Loss::kCrossEntropy && node.is<Softmax>();
    if (!is_skipped && !node.is<Identity>() && !node.is<Reshape>()) break;
    id = node.inputs[0];
    if (is_skipped || !is_int8(graph[operand])) operand = id;
  }
  return operand;
}

ValueId input_codes(const Graph& graph, const Uses& uses) {
  ValueId id = graph.inputs[0];
  while (!is_int8(graph[id])) {
    const int reader = uses.sole_reader(id);
    if (reader == Uses::kNone || !graph.nodes[reader].is<Identity>())
      refuse("its input is computed on in float, so it cannot be the target of an int8 model");
    id = graph.nodes[reader].output;
  }
  return id;
}

}  // namespace

void expect_one_output(const Graph& graph) {
  if (graph.outputs.size() != 1)
    refuse("the model has {} outputs, but training takes a model with one", graph.outputs.size());
}

Objective objective_of(const Graph& graph, Loss loss) {
  expect_one_output(graph);
  const Uses uses(graph);
  Objective objective{.loss = loss, .output = loss_operand(graph, uses, loss)};
  objective.input = objective.output;
  const Value& output = graph[objective.output];
  if (!is_int8(output))
    refuse("the model computes '{}' in float, but training needs int8; quantize it first",
           output.name);
  const double scale = output.encoding.scale();

  if (loss == Loss::kCrossEntropy) {
    objective.unit = std::ldexp(std::numbers::ln2, -firmware::kLogBits);
    objective.log_step =
        std::lround(std::ldexp(std::min(scale * std::numbers::log2e, 128.0), firmware::kLogBits));
    return objective;
  }
  const double error_unit = std::ldexp(scale, -firmware::kTargetBits);
  objective.unit = error_unit * error_unit / static_cast<double>(output.size());
  if (loss == Loss::kMeanSquaredError) return objective;

  objective.input = input_codes(graph, uses);
  const Value& input = graph[objective.input];
  if (input.size() != output.size()) {
    refuse("the model's input is {} and its output {}, so it cannot reconstruct its input",
           to_string(input.shape), to_string(output.shape));
  }
  const double ratio = std::min(input.encoding.scale() / scale, 0x1p14);
  objective.reconstruction = {static_cast<int32_t>(std::lround(std::ldexp(ratio, 16))),
                              input.encoding.zero_point(), output.encoding.zero_point()};
  return objective;
}

}  // namespace dunnock::training
