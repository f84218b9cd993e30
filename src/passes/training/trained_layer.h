#pragma once

#include "graph/training/training_graph.h"

namespace dunnock::training {

/// Ascending: this share of a layer's input channels, those whose real weights have the largest
/// norm.
std::vector<int32_t> strongest_channels(const Graph& graph, const Node& node, double share);

/// Chooses the channels, the ranges of the deltas and the update rules of a layer whose `node` and
/// `gradient` are set. `scale_per_gain` is the weight scale that a gain of 1 stands for.
void prepare_updates(const TrainingGraph& graph, double share, double scale_per_gain,
                     TrainedLayer& layer);

/// Places every layer's deltas in the trained state.
void lay_out_state(TrainingGraph& graph);

}  // namespace dunnock::training
