#pragma once

#include <memory>
#include <span>
#include <string>
#include <vector>

#include "core/requantization.h"
#include "dunnock/isa.h"
#include "dunnock/progress.h"
#include "dunnock/tensor_view.h"
#include "graph/graph.h"

namespace dunnock::cpu {

struct EngineOptions {
  Isa isa = available_isas().front();
  /// The most to use. Work too small to gain from them stays on the calling thread.
  int threads = 1;
};

/// One kernel call of a compiled plan.
struct StepInfo {
  std::string kernel;
  /// The nodes that it computes, in order: several if they are fused, none if it only rearranges.
  std::vector<int> nodes;
  /// How much of the arena is in use while it runs.
  int64_t live_bytes = 0;
};

/// Runs a checked graph whose windows are channels-last. Several threads may call it at once.
class Engine {
 public:
  /// Refuses an instruction set that this machine lacks.
  explicit Engine(Graph graph, EngineOptions options = {});
  ~Engine();

  const Graph& graph() const;

  /// Inputs have the graph's types and shapes, except that axis 0 may hold any number of samples if
  /// the batch is free or 1. Refuses others. `outputs` is resized as needed, so once a batch size
  /// has run, running it into the same tensors allocates nothing.
  void run(std::span<const Tensor> inputs, std::vector<Tensor>& outputs) const;
  std::vector<Tensor> run(std::span<const Tensor> inputs) const;
  /// `progress` hears of a long batch of independent samples, between parts of it.
  void run(std::span<const TensorView> inputs, std::vector<Tensor>& outputs,
           const Progress& progress) const;

  // The rest describes the plan for the graph's own shapes.

  int64_t arena_bytes() const;
  std::vector<StepInfo> steps() const;
  /// The median time of each step, in microseconds.
  std::vector<double> time_steps(std::span<const Tensor> inputs, int repeats) const;
  /// Runs the plan as it always runs, and returns by ValueId the inputs and what each step wrote.
  /// A value inside a fused step never exists whole, and its tensor is empty.
  std::vector<Tensor> trace(std::span<const Tensor> inputs) const;

 private:
  class Implementation;
  std::unique_ptr<Implementation> implementation_;
};

/// The codes that the kernels of `isa` make of these sums, by the formula they take for the
/// channel.
std::vector<int8_t> requantize(Isa isa, const Requantization& channel,
                               std::span<const int64_t> sums);

}  // namespace dunnock::cpu
