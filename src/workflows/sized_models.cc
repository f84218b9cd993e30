#include "workflows/sized_models.h"

#include <algorithm>

#include "core/error.h"
#include "data/sample_shapes.h"
#include "dunnock/evaluate.h"
#include "passes/pipeline.h"

namespace dunnock {
namespace {

std::vector<Shape> input_shapes(const ModelSource& source) {
  std::vector<Shape> shapes;
  for (const Declaration& input : source.inputs) shapes.push_back(input.shape);
  return shapes;
}

Model imported_like(const ModelState& owner, ModelSource source) {
  ImportedModel imported = import_source(source);
  (imported.graph ? imported.graph->metadata : source.metadata) = owner.metadata();
  OpenedModel opened{std::move(imported.graph)};
  if (imported.depends_on_sizes) opened.source = std::move(source);
  return model_of_opened(std::move(opened), owner.options(), owner.file_bytes());
}

/// The source of a model whose only free size, if any, is a batch that it needs no import for.
ModelSource settled_source(const ModelState& state) {
  ModelSource source;
  for (const TensorInfo& input : state.inputs())
    source.inputs.push_back(
        {input.name, {}, input.shape, std::vector<std::string>(input.shape.size())});
  return source;
}

/// The model at the sizes that the data has where `inputs` have -1, if the data settles them.
Model with_shapes_in(const Dataset& data, const Model& model,
                     const std::vector<TensorInfo>& inputs) {
  const std::vector<Shape> shapes = data::sample_shapes(data.contents(), inputs);
  InputSizes sizes;
  for (size_t i = 0; i < shapes.size(); ++i) {
    if (shapes[i] != model.inputs()[i].shape) sizes.shapes[inputs[i].name] = shapes[i];
  }
  return model.with_sizes(sizes);
}

}  // namespace

Model model_of_opened(OpenedModel opened, const RunOptions& options, int64_t file_bytes) {
  Graph graph = opened.graph ? normalize(std::move(*opened.graph))
                             : Graph{.metadata = opened.source->metadata};
  const auto sized =
      opened.source ? std::make_shared<SizedModels>(std::move(*opened.source)) : nullptr;
  return Model(std::make_shared<ModelState>(std::move(graph), options, file_bytes, sized));
}

Model SizedModels::for_shapes(const std::vector<Shape>& shapes, const ModelState& owner) const {
  ModelSource sized = source_.with_shapes(shapes, source_.has_other_free_sizes());
  std::vector<Shape> key = input_shapes(sized);
  const std::lock_guard lock(mutex_);
  const auto found = std::ranges::find(
      models_, key, [](auto& entry) -> auto& { return entry.first; });
  if (found != models_.end()) {
    std::rotate(models_.begin(), found, found + 1);
  } else {
    models_.emplace_front(std::move(key), imported_like(owner, std::move(sized)));
    if (models_.size() > kMostKept) models_.pop_back();
  }
  return models_.front().second;
}

bool Model::has_free_sizes() const { return state_->has_free_sizes(); }

Model Model::with_sizes(const InputSizes& sizes) const {
  if (sizes.shapes.empty() && sizes.dims.empty()) return *this;
  if (state_->sized() != nullptr)
    return imported_like(*state_, state_->sized()->source().with_sizes(sizes));
  // Nothing is left to fix, but sizes that contradict the model are refused.
  settled_source(*state_).with_sizes(sizes);
  return *this;
}

Model with_sizes_of(const Model& model, const Dataset& data) {
  if (!model.has_free_sizes()) return model;
  Model sized = with_shapes_in(data, model, model.inputs());
  if (sized.has_free_sizes()) {
    within("the data does not settle the model's sizes",
           [&] { sized.state().sized()->source().refuse_free_sizes(); });
  }
  return sized;
}

Model with_sizes_to_run(const Model& model, const Dataset& data) {
  Model sized = with_sizes_of(model, data);
  if (sized.state().sized() == nullptr) return sized;
  std::vector<TensorInfo> inputs = sized.inputs();
  for (size_t i = 0; i < inputs.size(); ++i)
    inputs[i].shape = sized.state().sized()->source().inputs[i].shape;
  return with_shapes_in(data, sized, inputs);
}

}  // namespace dunnock
