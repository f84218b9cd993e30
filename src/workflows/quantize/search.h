// Which layers a lower precision harms, and which of them to keep from it.
#pragma once

#include <functional>
#include <optional>
#include <set>
#include <vector>

#include "dunnock/data.h"
#include "dunnock/model.h"
#include "graph/graph.h"

namespace dunnock {

/// A way to make a model smaller, layer by layer.
struct Shrinker {
  /// The nodes of the model's graph that it can shrink, in order.
  std::vector<int> layers;
  /// The graph with all of them shrunk, but for those that are kept in higher precision.
  std::function<Graph(const std::set<int>& kept)> graph;
  /// If it is set, a quicker graph() that is good enough to rank layers.
  std::function<Graph(const std::set<int>& kept)> draft;
  /// Whether the model is smaller even if all are kept.
  bool shrinks_kept_layers = false;
};

struct RankedLayer {
  int node;
  /// As Drop::noise, when only this layer is shrunk.
  double noise;
  /// Otherwise the noise is an equal share of that of a run of layers.
  bool was_tried_alone;
};

/// The layers, most harmful first. It shrinks runs of layers and splits the worst, in about
/// `trials` passes over the samples, however many layers there are.
std::vector<RankedLayer> rank_layers(const Model& model, const Shrinker& shrinker,
                                     const Samples& samples, int trials, const Progress& progress);

/// The fewest layers from the top of the ranking whose keeping holds the loss on the samples within
/// `max_drop`, in a number of passes that is logarithmic in the layers. None if no choice does.
std::optional<std::set<int>> layers_to_keep(const Model& model, const Shrinker& shrinker,
                                            const std::function<std::vector<RankedLayer>()>& rank,
                                            const Samples& samples, double max_drop,
                                            const Progress& progress);

/// Percentages of a count carry rounding error, which must not decide an exact tie.
inline bool is_within(double points, double max_drop) { return points <= max_drop + 1e-9; }

}  // namespace dunnock
