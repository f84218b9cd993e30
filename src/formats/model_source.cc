#include "formats/model_source.h"

#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "core/error.h"
#include "core/text.h"
#include "formats/free_batch.h"
#include "graph/batch.h"

namespace dunnock {
namespace {

constexpr int64_t kSecondBatch = 7;
/// Longer than the windows of models that take a signal of any length on axis 0.
constexpr int64_t kLongSignal = 16'000;

bool has_free_axis_0(const Declaration& tensor) {
  return !tensor.shape.empty() && tensor.shape[0] < 0;
}

bool is_batch(const ModelSource& source, const Declaration& tensor, size_t axis) {
  const std::string& name = tensor.size_names[axis];
  const auto has_it_first = [&](const Declaration& input) {
    return has_free_axis_0(input) && input.size_names[0] == name;
  };
  return tensor.shape[axis] < 0 &&
         (axis == 0 || (!name.empty() && std::ranges::any_of(source.inputs, has_it_first)));
}

/// "[batch,3,height,?]".
std::string declared_text(const Declaration& tensor) {
  std::vector<std::string> sizes = tensor.size_names;
  for (size_t axis = 0; axis < sizes.size(); ++axis) {
    if (tensor.shape[axis] >= 0) sizes[axis] = std::to_string(tensor.shape[axis]);
    if (sizes[axis].empty()) sizes[axis] = "?";
  }
  return fmt::format("[{}]", fmt::join(sizes, ","));
}

void expect_fit(const Declaration& input, const Shape& shape) {
  const auto fits = [](int64_t declared, int64_t size) {
    return declared < 0 ? size > 0 : size == declared;
  };
  if (!std::ranges::equal(input.shape, shape, fits))
    refuse("input '{}' has the shape {}, which {} does not fit", input.name, declared_text(input),
           to_string(shape));
  element_count(shape);
}

Declaration& input_named(std::vector<Declaration>& inputs, const std::string& name) {
  if (name.empty() && inputs.size() == 1) return inputs[0];
  std::vector<std::string> names;
  for (Declaration& input : inputs) {
    if (input.name == name) return input;
    names.push_back(input.name);
  }
  refuse("--shape must name one of the model's inputs, which are {}", listed(names));
}

void expect_size_named(const ModelSource& source, const std::string& name, int64_t size) {
  std::set<std::string> names;
  for (const Declaration& input : source.inputs) {
    for (size_t axis = 0; axis < input.shape.size(); ++axis) {
      if (input.shape[axis] < 0 && !input.size_names[axis].empty())
        names.insert(input.size_names[axis]);
    }
  }
  if (!names.contains(name)) {
    refuse("the model has no free size named '{}'; it has {}", name,
           names.empty() ? "none with a name" : listed({names.begin(), names.end()}));
  }
  if (size < 1 || size > kMaxElements) refuse("the size '{}' cannot be {}", name, size);
}

Graph import_at_batch(const ModelSource& source, int64_t batch,
                      TransposedConstants* transposes = nullptr) {
  std::vector<Shape> shapes;
  for (const Declaration& input : source.inputs) shapes.push_back(source.shape_at(input, batch));
  return source.import_at(
      shapes, !shapes.empty() && std::ranges::all_of(source.inputs, has_free_axis_0), transposes);
}

std::optional<Graph> try_import(const ModelSource& source, int64_t batch,
                                TransposedConstants* transposes = nullptr) {
  try {
    return import_at_batch(source, batch, transposes);
  } catch (const Error&) {
    return std::nullopt;
  }
}

bool says_batch(const Declaration& input) {
  return has_free_axis_0(input) &&
         lower_case(input.size_names[0]).find("batch") != std::string::npos;
}

}  // namespace

Shape ModelSource::shape_at(const Declaration& tensor, int64_t batch) const {
  Shape shape = tensor.shape;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (is_batch(*this, tensor, axis)) shape[axis] = batch;
  }
  return shape;
}

bool ModelSource::has_other_free_sizes() const {
  return std::ranges::any_of(inputs, [&](const Declaration& input) {
    return std::ranges::count(shape_at(input, 1), -1) > 0;
  });
}

ModelSource ModelSource::with_sizes(const InputSizes& sizes) const {
  ModelSource sized = *this;
  std::map<std::string, int64_t> dims = sizes.dims;
  for (const auto& [name, size] : dims) expect_size_named(*this, name, size);
  const auto set = [&](Declaration& input, size_t axis, int64_t size) {
    if (size != 1 || !is_batch(*this, input, axis)) input.shape[axis] = size;
  };
  for (const auto& [name, shape] : sizes.shapes) {
    Declaration& input = input_named(sized.inputs, name);
    expect_fit(input, shape);
    for (size_t axis = 0; axis < shape.size(); ++axis) {
      if (input.shape[axis] >= 0) continue;
      if (!input.size_names[axis].empty()) dims.emplace(input.size_names[axis], shape[axis]);
      set(input, axis, shape[axis]);
    }
  }
  for (Declaration& input : sized.inputs) {
    for (size_t axis = 0; axis < input.shape.size(); ++axis) {
      const auto dim = dims.find(input.size_names[axis]);
      if (input.shape[axis] < 0 && dim != dims.end()) set(input, axis, dim->second);
    }
  }
  return sized;
}

ModelSource ModelSource::with_shapes(const std::vector<Shape>& shapes,
                                     bool keeps_batch_free) const {
  ModelSource sized = *this;
  for (size_t i = 0; i < inputs.size(); ++i) {
    expect_fit(inputs[i], shapes[i]);
    for (size_t axis = 0; axis < shapes[i].size(); ++axis) {
      if (!keeps_batch_free || !is_batch(*this, inputs[i], axis))
        sized.inputs[i].shape[axis] = shapes[i][axis];
    }
  }
  return sized;
}

void ModelSource::refuse_free_sizes() const {
  const bool is_only_axis_0 = !has_other_free_sizes();
  std::vector<std::string> shapes;
  std::string by_shape;
  std::set<std::string> by_name;
  for (const Declaration& input : inputs) {
    const Shape shape = shape_at(input, is_only_axis_0 ? -1 : 1);
    if (std::ranges::count(shape, -1) == 0) continue;
    std::vector<std::string> sizes;
    for (size_t axis = 0; axis < shape.size(); ++axis) {
      sizes.push_back(shape[axis] < 0 ? "N" : std::to_string(shape[axis]));
      if (shape[axis] < 0) by_name.insert(input.size_names[axis]);
    }
    shapes.push_back(fmt::format("input '{}' has the shape {}", input.name, declared_text(input)));
    by_shape += fmt::format(" --shape {}={}", input.name, fmt::join(sizes, ","));
  }
  const std::string other_way =
      by_name.contains("") ? ""
                           : fmt::format(", or with --dim {}=N", fmt::join(by_name, "=N --dim "));
  refuse("{}. Fix the free sizes with{}{}", listed(shapes), by_shape, other_way);
}

ImportedModel import_source(const ModelSource& source) {
  if (source.has_other_free_sizes()) return {.depends_on_sizes = true};
  if (std::ranges::none_of(source.inputs, has_free_axis_0)) return {import_at_batch(source, 1)};
  TransposedConstants transposes;
  Graph graph;
  try {
    graph = import_at_batch(source, 1, &transposes);
  } catch (const Error&) {
    if (source.inputs[0].shape.size() > 2 || !try_import(source, kLongSignal)) throw;
    return {.depends_on_sizes = true};
  }
  const auto is_on_axis_0_alone = [](const Declaration& input) {
    return has_free_axis_0(input) && std::ranges::count(input.shape, -1) == 1;
  };
  if (!std::ranges::all_of(source.inputs, is_on_axis_0_alone)) return {std::move(graph), true};
  // Many files declare a free batch and then reshape to a batch of 1.
  const std::optional<Graph> other = try_import(source, kSecondBatch, &transposes);
  if (other) free_the_batch(graph, *other);
  // Samples are run one after another, which would be wrong for steps in time.
  const bool may_be_time = other && !says_batch(source.inputs[0]) &&
                           !(graph.has_free_batch && has_independent_samples(graph));
  return {std::move(graph), may_be_time};
}

}  // namespace dunnock
