#pragma once

#include <memory>
#include <mutex>
#include <vector>

#include "cpu/engine.h"
#include "dunnock/inspect.h"
#include "dunnock/model.h"
#include "graph/graph.h"

namespace dunnock {

class SizedModels;

/// What the copies of a Model share.
class ModelState {
 public:
  /// Takes a normalized graph. `file_bytes` is the size of what it was read from, or 0.
  /// `sized` is for a model whose inputs may have other shapes than the graph's. If it has sizes to
  /// fix first, the graph holds only metadata.
  ModelState(Graph graph, const RunOptions& options, int64_t file_bytes,
             std::shared_ptr<const SizedModels> sized = nullptr);

  /// What is saved, quantized and trained. It has all of the model's channels. Refuses a model with
  /// free sizes, as do the two below.
  const Graph& graph() const;
  /// Of a model with state, graph() computes the first call, and this has the state among its
  /// inputs and outputs. Any other model is its own stepper.
  const ModelState& stepper() const { return stepper_ ? *stepper_ : *this; }
  /// What back ends compile: optimize(graph()), made on first use.
  const Graph& optimized() const;
  /// Compiled from optimized() on first use.
  const cpu::Engine& engine() const;

  const std::vector<TensorInfo>& inputs() const { return inputs_; }
  const std::vector<TensorInfo>& outputs() const { return outputs_; }
  const RunOptions& options() const { return options_; }
  cpu::EngineOptions engine_options() const;
  int64_t file_bytes() const { return file_bytes_; }
  const std::map<std::string, std::string>& metadata() const { return graph_.metadata; }

  bool has_free_sizes() const { return sized_ != nullptr && graph_.outputs.empty(); }
  /// Null unless inputs of other shapes need an import of their own.
  const SizedModels* sized() const { return sized_.get(); }

  /// The same network.
  Model with(const RunOptions& options, std::map<std::string, std::string> metadata) const;

 private:
  ModelState(const RunOptions& options, int64_t file_bytes);
  void take(Graph graph);

  Graph graph_;
  std::unique_ptr<ModelState> stepper_;
  RunOptions options_;
  int64_t file_bytes_;
  std::shared_ptr<const SizedModels> sized_;
  std::vector<TensorInfo> inputs_;
  std::vector<TensorInfo> outputs_;

  mutable std::once_flag optimized_once_;
  mutable Graph optimized_;
  mutable std::once_flag engine_once_;
  mutable std::unique_ptr<const cpu::Engine> engine_;
};

/// Checks a graph, normalizes it and makes a Model of it.
Model model_of(Graph graph, const RunOptions& options = {});

/// Refuses a model with state, which training would drop.
void expect_no_state_to_train(const Model& model);

/// Undoes for_one_sample(original) for a model that was made of its result.
Model with_batch_of(const Model& original, const Model& made);

TensorInfo info_of(const Value& value);

/// The rows of inspect(), which need no engine.
std::vector<LayerInfo> layers_of(const Graph& graph);

}  // namespace dunnock
