#include "cpu/engine.h"

#include "core/error.h"
#include "graph/reference.h"

namespace dunnock {
std::string_view name_of(Isa) { return "portable"; }
std::vector<Isa> available_isas() { return {Isa::kPortable}; }
}  // namespace dunnock

namespace dunnock::cpu {

class Engine::Implementation {
 public:
  Graph graph;
};

Engine::Engine(Graph graph, EngineOptions)
    : implementation_(new Implementation{std::move(graph)}) {}
Engine::~Engine() = default;
const Graph& Engine::graph() const { return implementation_->graph; }
void Engine::run(std::span<const Tensor> inputs, std::vector<Tensor>& outputs) const {
  outputs = run(inputs);
}
std::vector<Tensor> Engine::run(std::span<const Tensor> inputs) const {
  if (graph().has_free_batch)
    return run_reference(with_batch(graph(), inputs[0].shape()[0]), inputs);
  return run_reference(graph(), inputs);
}
int64_t Engine::arena_bytes() const { refuse("the kernels are not written yet"); }
std::vector<StepInfo> Engine::steps() const {
  std::vector<StepInfo> steps;
  for (int node = 0; node < std::ssize(graph().nodes); ++node)
    steps.push_back({"reference", {node}});
  return steps;
}
std::vector<double> Engine::time_steps(std::span<const Tensor>, int) const {
  refuse("the kernels are not written yet");
}
std::vector<Tensor> Engine::trace(std::span<const Tensor> inputs) const {
  return trace_reference(graph(), inputs);
}
std::vector<int8_t> requantize(Isa, const Requantization&, std::span<const int64_t>) {
  refuse("the kernels are not written yet");
}

}  // namespace dunnock::cpu
