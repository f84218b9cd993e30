#pragma once

#include <optional>

#include "dunnock/plan.h"
#include "passes/training/differentiate.h"

namespace dunnock::training {

/// Refuses a name that is no layer of the graph.
Selection selection_of(const Graph& graph, const TrainingPlan& plan);

TrainingPlan plan_of(const Graph& graph, const Selection& selection);

/// Every weight and bias that a gradient reaches.
Selection full_selection(const Graph& graph, Loss loss);

/// The plan's selection or, without a plan, the full one.
Selection planned_or_full(const Graph& graph, const std::optional<TrainingPlan>& plan, Loss loss);

}  // namespace dunnock::training
