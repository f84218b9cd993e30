#include "cpu/engine.h"

#include <gtest/gtest.h>

#include <cfenv>
#include <set>

#include "dunnock/error.h"
#include "graph/reference.h"
#include "tests/support/random_cases.h"

namespace dunnock::testing {
namespace {

Graph one_node(const Op& op, const Shape& shape) {
  Graph graph;
  graph.outputs = {graph.add_node("y", op, {graph.add_input("x", shape)})};
  return graph;
}

TEST(Engine, TheRandomCasesReachEveryKernel) {
  std::set<std::string> kernels;
  for (uint64_t seed = 0; seed < 40; ++seed) {
    const CaseOptions options = {.quantized = seed % 2 == 0};
    for (const Case& test :
         {random_network(seed, options), random_operator("MatMul", seed, options)}) {
      for (const cpu::StepInfo& step : cpu::Engine(test.graph).steps()) kernels.insert(step.kernel);
    }
  }
  for (const char* kernel : {"conv", "depthwise", "conv+depthwise", "winograd", "matmul", "pool",
                             "elementwise", "quantize", "softmax", "copy"}) {
    EXPECT_TRUE(kernels.contains(kernel)) << kernel;
  }
}

TEST(Engine, KeepsABatchWholeWhereSamplesMix) {
  const std::vector inputs = {Tensor({3, 2}, std::vector<float>{1, 2, 3, 4, 5, 9})};
  for (const Op& op : {Op(Softmax{0}), Op(Reduce{Reduction::kMean, {0}}), Op(Transpose{{1, 0}})}) {
    Graph graph = one_node(op, {1, 2});
    graph.has_free_batch = true;
    EXPECT_TRUE(agree(run_reference(with_batch(graph, 3), inputs), cpu::Engine(graph).run(inputs)));
  }
}

TEST(Engine, RunsManyRowsInPiecesOfSeveralSizes) {
  const Graph graph = one_node(Softmax{1}, {1, 5});
  Tensor rows(DType::kFloat32, {64 + 64 + 8 + 3, 5});
  for (int64_t i = 0; i < rows.size(); ++i) rows.set(i, static_cast<double>(i * i % 13));
  EXPECT_TRUE(agree(run_reference(with_batch(graph, rows.shape()[0]), {&rows, 1}),
                    cpu::Engine(graph).run({&rows, 1})));
}

TEST(Engine, RefusesAnotherShapeOrType) {
  const cpu::Engine engine(one_node(Identity{}, {1, 2}));
  EXPECT_THROW(engine.run(std::vector{Tensor(DType::kFloat32, {1, 3})}), Error);
  EXPECT_THROW(engine.run(std::vector{Tensor(DType::kInt8, {1, 2})}), Error);
  EXPECT_THROW(engine.run({}), Error);
}

TEST(Engine, ReusesItsOutputsAndRestoresTheRoundingMode) {
  const Case test = random_network(2);
  for (const Isa isa : available_isas()) {
    const cpu::Engine engine(test.graph, {isa});
    std::vector<Tensor> outputs = engine.run(test.inputs);
    const std::vector<Tensor> first = outputs;
    const std::byte* memory = outputs[0].bytes().data();
    engine.run(test.inputs, outputs);
    EXPECT_EQ(outputs, first);
    EXPECT_EQ(outputs[0].bytes().data(), memory);
    EXPECT_EQ(std::fegetround(), FE_TONEAREST);
  }
}

}  // namespace
}  // namespace dunnock::testing
