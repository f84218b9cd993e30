#include "dunnock/model.h"

#include <fmt/core.h>

#include <algorithm>
#include <functional>

#include "core/error.h"
#include "core/files.h"
#include "core/text.h"
#include "formats/read_model.h"
#include "formats/write_onnx.h"
#include "passes/pipeline.h"
#include "workflows/model_state.h"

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

}  // namespace

Isa isa_named(std::string_view name) {
  std::vector<std::string> names;
  for (const Isa isa : available_isas()) {
    if (names.emplace_back(name_of(isa)) == lower_case(name)) return isa;
  }
  refuse("this machine runs {}, but not '{}'", listed(names), name);
}

Model Model::load(const std::filesystem::path& path, const RunOptions& options) {
  Graph graph = read_model(path);
  graph = within(path.string(), [&] { return normalize(std::move(graph)); });
  std::error_code unknown_size;
  const auto file_bytes = static_cast<int64_t>(std::filesystem::file_size(path, unknown_size));
  return Model(std::make_shared<ModelState>(std::move(graph), options, file_bytes));
}

Model Model::from_bytes(std::string_view bytes, const RunOptions& options) {
  return Model(std::make_shared<ModelState>(normalize(parse_model(bytes)), options, 0));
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
  expect_input_count(state_->inputs(), inputs.size());
  state_->engine().run(inputs, outputs);
}

void Model::run(std::span<const TensorView> inputs, std::vector<Tensor>& outputs,
                const Progress& progress) const {
  expect_input_count(state_->inputs(), inputs.size());
  state_->engine().run(inputs, outputs, progress);
}

const RunOptions& Model::options() const { return state_->options(); }

Model Model::with_options(const RunOptions& options) const {
  return Model(
      std::make_shared<ModelState>(state_->stepper().graph(), options, state_->file_bytes()));
}

Preprocessing Model::preprocessing() const {
  return Preprocessing::from_metadata(state_->graph().metadata);
}

Model Model::with_preprocessing(const Preprocessing& preprocessing) const {
  Graph graph = state_->stepper().graph();
  preprocessing.store_in(graph.metadata);
  return Model(std::make_shared<ModelState>(std::move(graph), options(), state_->file_bytes()));
}

}  // namespace dunnock
