#include "tests/cpu/differential.h"

#include "cpu/engine.h"
#include "graph/print.h"
#include "graph/reference.h"

namespace dunnock::testing {
namespace {

::testing::AssertionResult run_agrees(const cpu::Engine& engine, const Case& test,
                                      const std::vector<Tensor>& expected) {
  const Graph& graph = engine.graph();
  const std::vector<Tensor> traced = engine.trace(test.inputs);
  for (const cpu::StepInfo& step : engine.steps()) {
    if (step.nodes.empty()) continue;
    const Node& last = graph.nodes[step.nodes.back()];
    if (auto result = agree(expected[last.output], traced[last.output]); !result) {
      return result << " in node " << last.name << ", by the kernel " << step.kernel;
    }
  }
  // The second run finds the arena and the outputs as the first left them.
  std::vector<Tensor> outputs;
  for (const int run : {1, 2}) {
    engine.run(test.inputs, outputs);
    for (size_t i = 0; i < graph.outputs.size(); ++i) {
      if (auto result = agree(expected[graph.outputs[i]], outputs.at(i)); !result) {
        return result << " in output " << i << " of run " << run;
      }
    }
  }
  return ::testing::AssertionSuccess();
}

}  // namespace

::testing::AssertionResult engine_agrees(const Case& test, int threads) {
  const std::vector<Tensor> expected = trace_reference(test.graph, test.inputs);
  for (const Isa isa : available_isas()) {
    const cpu::Engine engine(test.graph, {isa, threads});
    if (auto result = run_agrees(engine, test, expected); !result) {
      return result << ", on " << name_of(isa) << "\n" << to_string(test.graph);
    }
  }
  return ::testing::AssertionSuccess();
}

}  // namespace dunnock::testing
