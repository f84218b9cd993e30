#pragma once

#include "graph/training/training_graph.h"

namespace dunnock::training {

/// Chooses the channels, the ranges of the deltas and the update rules of a layer whose `node` and
/// `gradient` are set. `scale_per_gain` is the weight scale that a gain of 1 stands for.
void prepare_updates(const TrainingGraph& graph, double share, double scale_per_gain,
                     TrainedLayer& layer);

/// Places every layer's deltas in the trained state.
void lay_out_state(TrainingGraph& graph);

}  // namespace dunnock::training
