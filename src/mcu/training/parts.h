// What the planners of the forward and of the backward pass share.
#pragma once

#include <map>

#include "firmware/learning_forms.h"
#include "graph/training/training_graph.h"
#include "mcu/additions.h"

namespace dunnock::mcu {

/// The parts of firmware that learns, as they are gathered.
struct LearningParts {
  LearningParts(const training::TrainingGraph& source, const Target& target);

  const training::TrainingGraph& training;
  /// The device's graph. Nodes go by their index in training.forward, and not in this.
  Graph graph;
  Additions additions;
  /// The first thing that firmware has no kernel for. Its RAM is counted all the same.
  std::string obstacle;

  /// By node, the layers that train or that a gradient passes.
  std::map<int, firmware::LayerForm> forms;
  /// By gradient its mask, and by node the inputs that its weights train on.
  std::map<int, ValueId> masks;
  std::map<int, ValueId> kept_inputs;

  /// A tensor of bytes for the schedule to place.
  ValueId add_bytes(const std::string& name, int64_t rows, int64_t row_bytes);
  /// With the types Model and Core, and the headers for them.
  Kernel kernel(std::string function, const std::string& header) const;
  /// It runs only in a training step, after the value `after` or at Additions::kEnd.
  Layer& add_layer(ValueId after, const std::string& operation, ValueId output, Lowering lowering);
  void note_obstacle(const Node& node, std::string_view what);

 private:
  const Core* core_;
};

/// The forward kernels of the layers that the backward pass needs, and what those keep for it.
/// Without `fits_formulas`, the kernels are good only for counting RAM.
void add_forward_pass(LearningParts& parts, bool fits_formulas);

/// Gradients go at most `most_piece` channels at a time, a multiple of 4.
void add_backward_pass(LearningParts& parts, int64_t most_piece);

/// A window over one image.
firmware::WindowForm window_form(const ImageShape& input, const ImageShape& output,
                                 const Window& window, int64_t groups);

/// The name of the forward kernel of a node.
std::string forward_name(int node);

/// For a struct of firmware/learning_forms.h.
template <typename Form>
Array form_array(std::string name, const Form& form) {
  return array_of(std::move(name),
                  Tensor(DType::kInt32, {sizeof form / 4}, std::as_bytes(std::span(&form, 1))));
}

}  // namespace dunnock::mcu
