#pragma once

#include <memory>
#include <mutex>
#include <vector>

#include "cpu/engine.h"
#include "dunnock/inspect.h"
#include "dunnock/model.h"
#include "graph/graph.h"

namespace dunnock {

/// What the copies of a Model share.
class ModelState {
 public:
  /// Takes a normalized graph. `file_bytes` is the size of what it was read from, or 0.
  ModelState(Graph graph, const RunOptions& options, int64_t file_bytes);

  /// What is saved, quantized and trained. It has all of the model's channels.
  const Graph& graph() const { return graph_; }
  /// What back ends compile: optimize(graph()), made on first use.
  const Graph& optimized() const;
  /// Compiled from optimized() on first use.
  const cpu::Engine& engine() const;

  const std::vector<TensorInfo>& inputs() const { return inputs_; }
  const std::vector<TensorInfo>& outputs() const { return outputs_; }
  const RunOptions& options() const { return options_; }
  cpu::EngineOptions engine_options() const;
  int64_t file_bytes() const { return file_bytes_; }

 private:
  Graph graph_;
  RunOptions options_;
  int64_t file_bytes_;
  std::vector<TensorInfo> inputs_;
  std::vector<TensorInfo> outputs_;

  mutable std::once_flag optimized_once_;
  mutable Graph optimized_;
  mutable std::once_flag engine_once_;
  mutable std::unique_ptr<const cpu::Engine> engine_;
};

/// Checks a graph, normalizes it and makes a Model of it.
Model model_of(Graph graph, const RunOptions& options = {});

TensorInfo info_of(const Value& value);

/// The rows of inspect(), which need no engine.
std::vector<LayerInfo> layers_of(const Graph& graph);

}  // namespace dunnock
