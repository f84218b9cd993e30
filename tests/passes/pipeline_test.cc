#include <set>

#include "graph/print.h"
#include "tests/passes/walk.h"

namespace dunnock::testing {
namespace {

void walk_every_list(const Case& test) {
  const Graph graph = normalized(test);
  EXPECT_EQ(operators(normalize(graph)), operators(graph)) << "a second run found more";
  walk(optimizing_passes(), graph, test.inputs);
  walk(normalizing_passes(), walk(saving_passes(), graph, test.inputs), test.inputs);
}

TEST(Pipeline, EveryPassKeepsTheResultsOfRandomNetworks) {
  for (uint64_t seed = 0; seed < 120 && !HasFailure(); ++seed) {
    SCOPED_TRACE(seed);
    walk_every_list(random_network(
        seed, {.quantized = seed % 3 != 0, .max_batch = 2, .max_size = 10, .max_elements = 800}));
  }
}

TEST(Pipeline, EveryPassKeepsTheResultsOfRandomOperators) {
  for (const std::string_view family : kOperatorFamilies) {
    for (uint64_t seed = 0; seed < 20 && !HasFailure(); ++seed) {
      SCOPED_TRACE(std::string(family) + " " + std::to_string(seed));
      walk_every_list(random_operator(
          family, seed, {.quantized = seed % 3 != 0, .max_size = 8, .max_elements = 500}));
    }
  }
}

TEST(Pipeline, FoldsConstantsAndDropsWhatLeadsNowhere) {
  CaseBuilder builder = float_builder();
  const ValueId x = builder.input({1, 4});
  const ValueId table = builder.node(Unary{Unary::kExp}, {builder.constant({4})});
  builder.node(Unary{Unary::kTanh}, {x});
  const Graph graph = normalized(builder.finish({builder.node(Binary{Binary::kMul}, {x, table})}));
  EXPECT_EQ(operators(graph), "Mul");
  EXPECT_EQ(graph.values.size(), 3);
}

TEST(Pipeline, OutputsThatAreCopiesKeepTheirNames) {
  CaseBuilder builder = float_builder();
  const ValueId x = builder.input({1, 4});
  const ValueId y = builder.node(Unary{Unary::kTanh}, {x});
  const ValueId copy = builder.node(Identity{}, {y});
  EXPECT_EQ(operators(normalized(builder.finish({copy, y, builder.node(Identity{}, {x}), copy}))),
            "Tanh Identity Identity");
}

TEST(Pipeline, GivesValuesUniqueNames) {
  Graph graph;
  ValueId id = graph.add_input("x", {1, 4});
  for (const char* name : {"y", "x", "y_1", "y", "y"})
    id = graph.add_node(name, Unary{Unary::kTanh}, {id});
  graph.outputs = {id};
  graph = normalize(graph);
  std::set<std::string> names;
  for (const Value& value : graph.values) names.insert(value.name);
  EXPECT_EQ(names.size(), graph.values.size());
  EXPECT_EQ(graph[graph.inputs[0]].name + graph[graph.outputs[0]].name, "xy");
}

TEST(Pipeline, LeavesUint8OnlyAtTheEdges) {
  Graph graph;
  const ValueId x = graph.add_input("x", {1, 2}, {DType::kUint8, {0.5F}, {100}});
  const ValueId weights = graph.add_constant("w", Tensor({1, 2}, std::vector<uint8_t>{255, 3}),
                                             {.scales = {0.25F}, .zero_points = {130}});
  const ValueId bias = graph.add_constant("b", Tensor({1}, std::vector<int32_t>{7}));
  graph.outputs = {graph.add_node("y", Dense{}, {x, weights, bias})};
  graph = normalized({graph, {Tensor({1, 2}, std::vector<uint8_t>{110, 108})}});
  ASSERT_EQ(operators(graph), "Requantize Dense Requantize");
  EXPECT_EQ(graph[graph.nodes[1].inputs[0]].encoding, Encoding::int8(0.5F, -28));
  EXPECT_EQ(graph[graph.nodes[1].inputs[1]].encoding, Encoding::int8(0.25F, 2));
}

}  // namespace
}  // namespace dunnock::testing
