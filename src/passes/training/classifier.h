// Rewrites of a model's last layer, for the job that it is to learn. Graphs are normalized int8.
#pragma once

#include "graph/graph.h"

namespace dunnock::training {

/// How many classes the model scores.
int64_t class_count(const Graph& graph);

/// For a new task: a last layer of zeros with `classes` outputs. A softmax after it stays.
Graph with_new_classifier(Graph graph, int64_t classes);

/// The classifier as it is, cut to `classes` outputs or filled up with outputs of zeros.
Graph with_class_count(Graph graph, int64_t classes);

/// For numeric targets: a last layer with weights of zero and `outputs` outputs in [min, max].
Graph with_new_regressor(Graph graph, int64_t outputs, float min, float max);

/// Widens the codes of a linear last layer, if they do not span [min, max].
Graph with_output_range(Graph graph, float min, float max);

}  // namespace dunnock::training
