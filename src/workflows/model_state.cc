#include "workflows/model_state.h"

#include "core/error.h"
#include "graph/check.h"
#include "graph/state.h"
#include "passes/pipeline.h"
#include "workflows/sized_models.h"

namespace dunnock {

TensorInfo info_of(const Value& value) {
  TensorInfo info{value.name, value.encoding.dtype, value.shape};
  if (value.is_quantized()) {
    info.scale = value.encoding.scale();
    info.zero_point = value.encoding.zero_point();
  }
  return info;
}

ModelState::ModelState(const RunOptions& options, int64_t file_bytes)
    : options_(options), file_bytes_(file_bytes) {
  if (options.threads < 1 || options.threads > kMostThreads)
    refuse("threads must be from 1 to {}, not {}", kMostThreads, options.threads);
}

ModelState::ModelState(Graph graph, const RunOptions& options, int64_t file_bytes,
                       std::shared_ptr<const SizedModels> sized)
    : ModelState(options, file_bytes) {
  sized_ = std::move(sized);
  if (has_state(graph)) {
    stepper_.reset(new ModelState(options, file_bytes));
    stepper_->take(graph);
    graph = normalize(from_first_state(std::move(graph)));
  }
  take(std::move(graph));
}

void ModelState::take(Graph graph) {
  graph_ = std::move(graph);
  for (const ValueId id : graph_.inputs) inputs_.push_back(info_of(graph_[id]));
  for (const ValueId id : graph_.outputs) outputs_.push_back(info_of(graph_[id]));
  if (!has_free_sizes()) return;
  const ModelSource& source = sized_->source();
  const int64_t batch = source.has_other_free_sizes() ? 1 : -1;
  const auto declared_info = [&](const Declaration& tensor) {
    return info_of({tensor.name, source.shape_at(tensor, batch), tensor.encoding});
  };
  for (const Declaration& input : source.inputs) inputs_.push_back(declared_info(input));
  for (const Declaration& output : source.outputs) outputs_.push_back(declared_info(output));
}

const Graph& ModelState::graph() const {
  if (has_free_sizes()) sized_->source().refuse_free_sizes();
  return graph_;
}

Model ModelState::with(const RunOptions& options,
                       std::map<std::string, std::string> metadata) const {
  Graph graph = stepper().graph_;
  graph.metadata = std::move(metadata);
  return Model(std::make_shared<ModelState>(
      std::move(graph), options, file_bytes_,
      sized_ ? std::make_shared<SizedModels>(sized_->source()) : nullptr));
}

const Graph& ModelState::optimized() const {
  std::call_once(optimized_once_, [&] { optimized_ = optimize(graph()); });
  return optimized_;
}

const cpu::Engine& ModelState::engine() const {
  std::call_once(engine_once_,
                 [&] { engine_ = std::make_unique<cpu::Engine>(optimized(), engine_options()); });
  return *engine_;
}

cpu::EngineOptions ModelState::engine_options() const {
  return {options_.isa.value_or(available_isas().front()), options_.threads};
}

void expect_no_state_to_train(const Model& model) {
  if (!has_state(model.state().stepper().graph())) return;
  refuse(
      "the model keeps state between calls, which training cannot follow; if its samples are "
      "independent, drop the state with `dunnock convert --state none` or without_state()");
}

Model with_batch_of(const Model& original, const Model& made) {
  Graph fixed = with_batch(made.state().graph(), original.inputs()[0].shape[0]);
  fixed.has_free_batch = false;
  return model_of(std::move(fixed), original.options());
}

Model model_of(Graph graph, const RunOptions& options) {
  check(graph);
  return Model(std::make_shared<ModelState>(normalize(std::move(graph)), options, 0));
}

}  // namespace dunnock
