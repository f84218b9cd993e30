#include "graph/graph.h"

#include <gtest/gtest.h>

#include "dunnock/error.h"
#include "graph/check.h"
#include "graph/print.h"
#include "graph/reference.h"

namespace dunnock {
namespace {

Graph small_classifier() {
  Graph graph;
  const ValueId x = graph.add_input("x", {1, 1, 2});
  const ValueId flat = graph.add_node("flat", Reshape{{-1, 2}}, {x});
  const ValueId weights = graph.add_constant("w", Tensor({2, 2}, std::vector<float>{1, 2, -3, -4}));
  const ValueId bias = graph.add_constant("b", Tensor({2}, std::vector<float>{0.5, 0}));
  graph.outputs = {graph.add_node("y", Dense{}, {flat, weights, bias}, {}, {.min = 0})};
  return graph;
}

TEST(Graph, PrintsOneLineForEachNode) {
  EXPECT_EQ(to_string(small_classifier()),
            "input %x: float32[1,1,2]\n"
            "%flat: float32[1,2] = Reshape [-1,2] (%x)\n"
            "%y: float32[1,2] = Dense clamp=0,inf (%flat, float32[2,2], float32[2])\n"
            "output %y\n");
}

TEST(Graph, RunsAtAnotherBatchSize) {
  const Tensor input({2, 1, 2}, std::vector<float>{1, 1, -1, 0});
  EXPECT_EQ(run_reference(with_batch(small_classifier(), 2), {&input, 1})[0],
            Tensor({2, 2}, std::vector<float>{3.5, 0, 0, 3}));
}

TEST(Check, NamesEveryFaultyNode) {
  Graph graph = small_classifier();
  check(graph);
  graph[graph.nodes[0].output].shape = {1, 3};
  try {
    check(graph);
    FAIL() << "the graph was accepted";
  } catch (const Error& error) {
    EXPECT_NE(std::string(error.what()).find("node 'flat'"), std::string::npos);
    EXPECT_NE(std::string(error.what()).find("node 'y'"), std::string::npos);
  }
}

}  // namespace
}  // namespace dunnock
