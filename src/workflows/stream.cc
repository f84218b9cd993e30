#include "dunnock/stream.h"

#include <algorithm>

#include "core/error.h"
#include "core/finite.h"
#include "core/text.h"
#include "graph/state.h"
#include "workflows/model_state.h"

namespace dunnock {
namespace {

std::vector<std::string> quoted_ports(const Graph& graph, std::span<const ValueId> ports) {
  std::vector<std::string> names;
  for (const ValueId id : ports) names.push_back(fmt::format("'{}'", graph[id].name));
  return names;
}

std::vector<StatePair> pairs_by_shape(const Graph& graph) {
  std::vector<StatePair> pairs;
  std::vector<ValueId> left(given_outputs(graph).begin() + 1, given_outputs(graph).end());
  for (size_t i = 1; i < given_inputs(graph).size(); ++i) {
    const Value& input = graph[graph.inputs[i]];
    const auto output = std::ranges::find_if(left, [&](ValueId other) {
      return graph[other].shape == input.shape &&
             graph[other].encoding.dtype == input.encoding.dtype;
    });
    if (output == left.end()) {
      refuse(
          "no output has the type and shape of the input '{}'; say which inputs and outputs are "
          "state",
          input.name);
    }
    pairs.push_back({input.name, graph[*output].name});
    left.erase(output);
  }
  if (pairs.empty() && !has_state(graph))
    refuse("the model has no second input that could be state");
  return pairs;
}

/// Moves a port that is not yet state to the end of its list.
ValueId move_to_end(const Graph& graph, std::vector<ValueId>& ports, const std::string& name,
                    std::string_view kind) {
  const std::span given = std::span(ports).first(ports.size() - graph.first_state.size());
  const auto found =
      std::ranges::find_if(given, [&](ValueId id) { return graph[id].name == name; });
  if (found == given.end())
    refuse("the model has no {} '{}', but {}", kind, name, listed(quoted_ports(graph, given)));
  const auto place = ports.begin() + (found - given.begin());
  std::rotate(place, place + 1, ports.end());
  return ports.back();
}

}  // namespace

std::vector<TensorInfo> state_of(const Model& model) {
  if (model.has_free_sizes()) return {};
  const Graph& graph = model.state().stepper().graph();
  std::vector<TensorInfo> state;
  for (const ValueId id : state_inputs(graph)) state.push_back(info_of(graph[id]));
  return state;
}

Model with_state(const Model& model, std::span<const StatePair> pairs) {
  Graph graph = model.state().stepper().graph();
  graph.has_free_batch = false;
  for (const StatePair& pair :
       pairs.empty() ? pairs_by_shape(graph) : std::vector(pairs.begin(), pairs.end())) {
    const Value input = graph[move_to_end(graph, graph.inputs, pair.input, "input")];
    const ValueId output = move_to_end(graph, graph.outputs, pair.output, "output");
    // Converters give the two their own scales.
    if (input.is_quantized() && graph[output].is_quantized() &&
        graph[output].encoding != input.encoding) {
      graph[output].name += "/own_scale";
      graph.outputs.back() = graph.add_node(pair.output, Identity{}, {output}, input.encoding);
    }
    graph.first_state.push_back(std::make_shared<const Tensor>(
        quantized(Tensor(DType::kFloat32, input.shape), input.encoding)));
  }
  check_state(graph);
  return Model(
      std::make_shared<ModelState>(std::move(graph), model.options(), model.state().file_bytes()));
}

Model without_state(const Model& model) {
  return Model(std::make_shared<ModelState>(model.state().graph(), model.options(),
                                            model.state().file_bytes()));
}

Stream::Stream(Model model) : model_(std::move(model)) {
  for (const TensorInfo& input : model_.state().stepper().inputs())
    inputs_.emplace_back(input.dtype, input.shape);
  reset();
}

void Stream::reset() {
  size_t index = model_.inputs().size();
  for (const auto& first : model_.state().stepper().graph().first_state) inputs_[index++] = *first;
}

void Stream::run(std::span<const TensorView> inputs, std::vector<Tensor>& outputs) {
  const std::vector<TensorInfo>& wanted = model_.inputs();
  if (inputs.size() != wanted.size())
    refuse("the model has {} inputs, but the stream was given {}", wanted.size(), inputs.size());
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (inputs[i].dtype() != wanted[i].dtype || inputs[i].shape() != wanted[i].shape) {
      refuse("a stream takes one frame at a time: the input '{}' is {} {}, but was given {} {}",
             wanted[i].name, name_of(wanted[i].dtype), to_string(wanted[i].shape),
             name_of(inputs[i].dtype()), to_string(inputs[i].shape()));
    }
    // One such frame would spoil the state for all that follow.
    expect_finite_sample(wanted[i].name, inputs[i].dtype(), inputs[i].bytes());
    std::ranges::copy(inputs[i].bytes(), inputs_[i].bytes().begin());
  }
  model_.state().stepper().engine().run(inputs_, outputs_);
  outputs.resize(model_.outputs().size());
  const auto next_state = outputs_.begin() + std::ssize(outputs);
  std::swap_ranges(outputs_.begin(), next_state, outputs.begin());
  std::swap_ranges(next_state, outputs_.end(), inputs_.begin() + std::ssize(inputs));
}

std::vector<Tensor> Stream::run(std::span<const Tensor> inputs) {
  std::vector<TensorView> views;
  views.reserve(inputs.size());
  for (const Tensor& input : inputs)
    views.emplace_back(input.dtype(), input.shape(), input.bytes().data());
  std::vector<Tensor> outputs;
  run(views, outputs);
  return outputs;
}

Tensor Stream::run(const Tensor& input) {
  if (model_.outputs().size() != 1)
    refuse("the model has {} outputs; pass a list of inputs to get them all",
           model_.outputs().size());
  return std::move(run(std::span(&input, 1))[0]);
}

}  // namespace dunnock
