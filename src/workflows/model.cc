#include "dunnock/model.h"

#include <fmt/core.h>

#include <algorithm>
#include <functional>

#include "core/error.h"
#include "core/files.h"
#include "core/text.h"
#include "formats/write_onnx.h"
#include "passes/pipeline.h"
#include "workflows/sized_models.h"

namespace dunnock {
namespace {

template <typename Range, typename Name>
std::string quoted_names(const Range& items, Name name) {
  std::string text;
  for (const auto& item : items)
    text += fmt::format("{}'{}'", text.empty() ? "" : ", ", std::invoke(name, item));
  return text.empty() ? "none" : text;
}

void expect_input_count(const std::vector<TensorInfo>& wanted, size_t given) {
  if (given == wanted.size()) return;
  refuse("the model's inputs are {}, but it was given {} tensors",
         quoted_names(wanted, &TensorInfo::name), given);
}

/// The model to run these inputs, unless that is the one of `state`.
template <typename Input>
std::optional<Model> sized_for(const ModelState& state, std::span<const Input> inputs) {
  expect_input_count(state.inputs(), inputs.size());
  if (state.sized() == nullptr) return std::nullopt;
  std::vector<Shape> shapes;
  for (const Input& input : inputs) shapes.push_back(input.shape());
  if (std::ranges::equal(shapes, state.inputs(), {}, {}, &TensorInfo::shape)) return std::nullopt;
  return state.sized()->for_shapes(shapes, state);
}

}  // namespace

Isa isa_named(std::string_view name) {
  std::vector<std::string> names;
  for (const Isa isa : available_isas()) {
    if (names.emplace_back(name_of(isa)) == lower_case(name)) return isa;
  }
  refuse("this machine runs {}, but not '{}'", listed(names), name);
}

Model Model::load(const std::filesystem::path& path, const RunOptions& options) {
  OpenedModel opened = open_model(path);
  std::error_code unknown_size;
  const auto file_bytes = static_cast<int64_t>(std::filesystem::file_size(path, unknown_size));
  return within(path.string(),
                [&] { return model_of_opened(std::move(opened), options, file_bytes); });
}

Model Model::from_bytes(std::string_view bytes, const RunOptions& options) {
  return model_of_opened(open_model_bytes(bytes), options, 0);
}

void Model::save(const std::filesystem::path& path) const { write_file(path, to_onnx()); }

std::string Model::to_onnx() const {
  return write_onnx(to_channels_first(state_->stepper().graph()));
}

const std::vector<TensorInfo>& Model::inputs() const { return state_->inputs(); }
const std::vector<TensorInfo>& Model::outputs() const { return state_->outputs(); }

std::vector<Tensor> Model::run(std::span<const Tensor> inputs) const {
  std::vector<Tensor> outputs;
  run(inputs, outputs);
  return outputs;
}

NamedTensors Model::run(const NamedTensors& inputs) const {
  const std::vector<TensorInfo>& wanted = state_->inputs();
  const auto is_given = [&](const TensorInfo& input) { return inputs.contains(input.name); };
  if (inputs.size() != wanted.size() || !std::ranges::all_of(wanted, is_given)) {
    refuse("the model's inputs are {}, but it was given {}",
           quoted_names(wanted, &TensorInfo::name),
           quoted_names(inputs, &NamedTensors::value_type::first));
  }
  std::vector<Tensor> ordered;
  ordered.reserve(wanted.size());
  for (const TensorInfo& input : wanted) ordered.push_back(inputs.at(input.name));
  std::vector<Tensor> results = run(ordered);
  NamedTensors named;
  for (size_t i = 0; i < results.size(); ++i) named[outputs()[i].name] = std::move(results[i]);
  return named;
}

Tensor Model::run(const Tensor& input) const {
  if (outputs().size() != 1) {
    refuse("the model's outputs are {}; pass a list of inputs to get a list of outputs",
           quoted_names(outputs(), &TensorInfo::name));
  }
  return std::move(run(std::span(&input, 1))[0]);
}

void Model::run(std::span<const Tensor> inputs, std::vector<Tensor>& outputs) const {
  if (const std::optional<Model> sized = sized_for(*state_, inputs))
    return sized->run(inputs, outputs);
  state_->engine().run(inputs, outputs);
}

void Model::run(std::span<const TensorView> inputs, std::vector<Tensor>& outputs,
                const Progress& progress) const {
  if (const std::optional<Model> sized = sized_for(*state_, inputs))
    return sized->run(inputs, outputs, progress);
  state_->engine().run(inputs, outputs, progress);
}

const RunOptions& Model::options() const { return state_->options(); }

Model Model::with_options(const RunOptions& options) const {
  return state_->with(options, state_->metadata());
}

Preprocessing Model::preprocessing() const {
  return Preprocessing::from_metadata(state_->metadata());
}

Model Model::with_preprocessing(const Preprocessing& preprocessing) const {
  std::map<std::string, std::string> metadata = state_->metadata();
  preprocessing.store_in(metadata);
  return state_->with(options(), std::move(metadata));
}

}  // namespace dunnock
