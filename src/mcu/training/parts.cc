#include "mcu/training/parts.h"

#include <fmt/core.h>

#include "mcu/device_graph.h"
#include "mcu/targets.h"

namespace dunnock::mcu {

LearningParts::LearningParts(const training::TrainingGraph& source, const Target& target)
    : training(source),
      graph(device_graph(source.forward, target.input_by_rows)),
      core_(core_for(target.name)) {}

ValueId LearningParts::add_bytes(const std::string& name, int64_t rows, int64_t row_bytes) {
  graph.values.push_back({name, {1, rows, 1, row_bytes}, {DType::kUint8, {1}, {0}}});
  return static_cast<ValueId>(graph.values.size()) - 1;
}

Kernel LearningParts::kernel(std::string function, const std::string& header) const {
  // An upper bound for the code that hands a layer's constants to the shared loops.
  constexpr int64_t kCodeBytes = 200;
  Kernel kernel{.function = std::move(function),
                .headers = {header},
                .types = {{"Model", "Learning"}},
                .code_bytes = kCodeBytes};
  (core_ == nullptr ? kPortableLearningLoops : core_->learning_loops()).name_in(kernel);
  return kernel;
}

Layer& LearningParts::add_layer(ValueId after, const std::string& operation, ValueId output,
                                Lowering lowering) {
  Layer layer{.name = graph[output].name,
              .operation = operation,
              .output = output,
              .condition = "Learning::session().mode == Session::kTraining"};
  return additions.layers.emplace(after, Additions::Added{std::move(layer), std::move(lowering)})
      ->second.layer;
}

void LearningParts::note_obstacle(const Node& node, std::string_view what) {
  if (!obstacle.empty()) return;
  obstacle = fmt::format(
      "firmware cannot train through the node '{}', which {}. Choose a plan that trains only "
      "layers after it",
      node.name, what);
}

firmware::WindowForm window_form(const ImageShape& input, const ImageShape& output,
                                 const Window& window, int64_t groups) {
  const auto narrow = [](int64_t value) { return static_cast<int32_t>(value); };
  const auto axis = [&](const Slide& slide, int64_t from, int64_t to) {
    return firmware::AxisForm{narrow(from),
                              narrow(to),
                              narrow(slide.size),
                              narrow(slide.stride),
                              narrow(slide.pad_before),
                              narrow(slide.dilation)};
  };
  // Images of a batch lie one below the other, which is right unless a window has several rows.
  return {axis(window.y, input.batch * input.height, output.batch * output.height),
          axis(window.x, input.width, output.width),
          narrow(input.channels),
          narrow(output.channels),
          narrow(groups),
          window == Window{}};
}

std::string forward_name(int node) { return fmt::format("OfNode{}", node); }

}  // namespace dunnock::mcu
