// How large a graph may be. docs/limits.md states these limits for users.
#pragma once

#include <cstdint>

#include "graph/graph.h"

namespace dunnock {

constexpr size_t kMaxNodes = 200'000;
constexpr int64_t kMaxLiveBytes = int64_t{2} << 30;
constexpr int64_t kMaxSteps = 1'000'000'000'000;

/// As element_count(), but loops go round the other axes of an empty tensor too.
int64_t loop_count(Shape shape);

/// Multiply-accumulates and cells under a pool's window, and elements read and written.
int64_t step_count(const Graph& graph, const Node& node);
/// The same for one run. It stops counting past kMaxSteps.
int64_t step_count(const Graph& graph);

/// Refuses a graph that is past the limit on memory or on steps, from its shapes alone.
void check_limits(const Graph& graph);

}  // namespace dunnock
