#include "graph/limits.h"

#include <algorithm>

#include "core/error.h"
#include "core/text.h"

namespace dunnock {
namespace {

void check_steps(const Graph& graph) {
  if (step_count(graph) <= kMaxSteps) return;
  const Node& worst = *std::ranges::max_element(
      graph.nodes, {}, [&](const Node& node) { return step_count(graph, node); });
  refuse("one run is past the limit of {} operations; the most are in node '{}', which gives {}",
         with_commas(kMaxSteps), worst.name, to_string(graph[worst.output].shape));
}

void check_live_bytes(const Graph& graph) {
  const Uses uses(graph);
  std::vector<int64_t> freed_by(graph.nodes.size());
  int64_t live = 0;
  const auto write = [&](ValueId id, int writer) {
    if ((live += graph[id].bytes()) > kMaxLiveBytes) {
      refuse("at '{}', of the shape {}, one run holds {} bytes of activations, and the limit is {}",
             graph[id].name, to_string(graph[id].shape), with_commas(live),
             with_commas(kMaxLiveBytes));
    }
    const int last_use = uses.readers[id].empty() ? writer : uses.readers[id].back();
    if (last_use != Uses::kNone && !uses.is_output[id]) freed_by[last_use] += graph[id].bytes();
  };
  for (const ValueId input : graph.inputs) write(input, Uses::kNone);
  for (int index = 0; index < std::ssize(graph.nodes); ++index) {
    write(graph.nodes[index].output, index);
    live -= freed_by[index];
  }
}

}  // namespace

int64_t loop_count(Shape shape) {
  std::ranges::replace(shape, 0, 1);
  return element_count(shape);
}

int64_t step_count(const Graph& graph, const Node& node) {
  const int64_t outputs = loop_count(graph[node.output].shape);
  int64_t steps = outputs + mac_count(graph, node);
  for (const ValueId input : node.inputs) steps += loop_count(graph[input].shape);
  if (const Pool* pool = node.as<Pool>())
    steps += outputs * std::min(pool->window.taps(), kMaxSteps / outputs + 1);
  return steps;
}

int64_t step_count(const Graph& graph) {
  int64_t steps = 0;
  for (const Node& node : graph.nodes) {
    if ((steps += step_count(graph, node)) > kMaxSteps) break;
  }
  return steps;
}

void check_limits(const Graph& graph) {
  check_live_bytes(graph);
  check_steps(graph);
}

}  // namespace dunnock
