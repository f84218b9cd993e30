#include "tests/passes/walk.h"

#include "graph/check.h"
#include "graph/print.h"
#include "graph/reference.h"

namespace dunnock::testing {
namespace {

std::string edges(const Graph& graph) {
  std::string text;
  for (const std::vector<ValueId>* ids : {&graph.inputs, &graph.outputs}) {
    for (const ValueId id : *ids)
      text += graph[id].name + to_string(graph[id].encoding) + to_string(graph[id].shape) + " ";
  }
  return text;
}

}  // namespace

Graph walk(std::span<const Pass> passes, Graph graph, const std::vector<Tensor>& inputs) {
  const std::vector<Tensor> expected = run_reference(graph, inputs);
  const std::string expected_edges = edges(graph);
  for (const Pass& pass : passes) {
    const std::string before = to_string(graph);
    pass.run(graph);
    check(graph);
    const std::string after = to_string(graph);
    if (after == before && &pass != &passes.back()) continue;
    EXPECT_EQ(edges(graph), expected_edges) << pass.name;
    EXPECT_TRUE(agree(expected, run_reference(graph, inputs))) << pass.name << " made\n"
                                                               << after << "of\n"
                                                               << before;
    if (::testing::Test::HasFailure()) break;
  }
  return graph;
}

std::string operators(const Graph& graph) {
  std::string text;
  for (const Node& node : graph.nodes)
    text += (text.empty() ? "" : " ") + std::string(operator_name(graph, node));
  return text;
}

ValueId add_conv(CaseBuilder& builder, ValueId input, int64_t channels, const Window& window) {
  const int64_t depth = ImageShape::of(builder.shape(input), window.layout).channels;
  return builder.node(
      Conv{window},
      {input, builder.constant({channels, window.y.size, window.x.size, depth}, {-1, 1}),
       builder.constant({channels})});
}

}  // namespace dunnock::testing
