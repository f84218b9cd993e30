// Autodiff: from a model and a choice of what trains to its backward pass.
#pragma once

#include <map>
#include <vector>

#include "graph/training/training_graph.h"

namespace dunnock::training {

/// What trains, by indices into Graph::nodes. The last layer always trains whole.
struct Selection {
  /// The biases of this layer and of all later ones.
  int biases_from = std::numeric_limits<int>::max();
  /// The share of each layer's input channels, those of largest norm, whose weights train. The
  /// layer's biases then train too.
  std::map<int, double> weights;

  bool operator==(const Selection&) const = default;
};

struct Recipe {
  Loss loss = Loss::kCrossEntropy;
  int accumulation = 1;
  bool uses_qas = true;
};

/// Refuses a model with several.
void expect_one_output(const Graph& graph);

/// Refuses a model that the loss does not fit.
Objective objective_of(const Graph& graph, Loss loss);

/// In order, the Conv and Dense nodes that the loss's gradient reaches on every path.
std::vector<int> trainable_layers(const Graph& graph, Loss loss);

/// Takes a normalized int8 graph for one sample. Refuses a selection that a gradient cannot reach,
/// and names the node in its way.
TrainingGraph differentiate(Graph graph, const Selection& selection, const Recipe& recipe = {});

}  // namespace dunnock::training
