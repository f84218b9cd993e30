// Models, and what workflows take beside them: preprocessing, data and targets.
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include "core/byte_size.h"
#include "core/error.h"
#include "python/bindings/bind.h"
#include "python/bindings/reports.h"

namespace dunnock::python {
namespace {

RunOptions run_options(int threads, const std::optional<std::string>& isa) {
  return {threads, isa ? std::optional(isa_named(*isa)) : std::nullopt};
}

/// Each value is the text of a flag, or a list of names.
Preprocessing preprocessing_of(const nb::dict& settings) {
  Preprocessing preprocessing;
  for (const auto& [key, value] : settings) {
    const std::string name = text_of(key);
    if (nb::isinstance<nb::list>(value)) {
      (name == "classes" ? preprocessing.classes : preprocessing.columns) = texts_of(value);
    } else {
      within(name, [&, text = text_of(value)] { preprocessing.set(name, text); });
    }
  }
  return preprocessing;
}

/// What the model's metadata holds, by the same names.
nb::dict settings_of(const Model& model) {
  const Preprocessing preprocessing = model.preprocessing();
  std::map<std::string, std::string> metadata;
  preprocessing.store_in(metadata);
  nb::dict settings;
  for (const auto& [key, text] : metadata) settings[str_of(key.substr(key.find('.') + 1))] = text;
  if (!preprocessing.classes.empty()) settings["classes"] = to_python(preprocessing.classes);
  if (!preprocessing.columns.empty()) settings["columns"] = to_python(preprocessing.columns);
  return settings;
}

nb::list run_model(const Model& model, const std::vector<Array>& arrays) {
  const std::vector<TensorView> inputs = views_of(arrays);
  std::vector<Tensor> outputs;
  const Progress progress = interruptible(Py_None);
  without_gil([&] {
    expect_finite(model, inputs);
    model.run(inputs, outputs, progress);
  });
  return arrays_of(std::move(outputs));
}

Model with_sizes(const Model& model, const nb::dict& shapes, const nb::dict& dims) {
  InputSizes sizes;
  for (const auto& [name, shape] : shapes) sizes.shapes[text_of(name)] = nb::cast<Shape>(shape);
  for (const auto& [name, size] : dims) sizes.dims[text_of(name)] = nb::cast<int64_t>(size);
  return without_gil([&] { return model.with_sizes(sizes); });
}

void bind_model_class(nb::module_& module) {
  nb::class_<RunOptions>(module, "RunOptions")
      .def(nb::new_(&run_options), nb::arg(), nb::arg().none());
  nb::class_<Model>(module, "Model")
      .def_static(
          "load",
          [](nb::handle path, const RunOptions& options) {
            return without_gil([&, file = text_of(path)] { return Model::load(file, options); });
          })
      .def_static("from_bytes",
                  [](const nb::bytes& bytes, const RunOptions& options) {
                    const std::string_view contents(bytes.c_str(), bytes.size());
                    return without_gil([&] { return Model::from_bytes(contents, options); });
                  })
      .def("save",
           [](const Model& model, nb::handle path) {
             without_gil([&, file = text_of(path)] { model.save(file); });
           })
      .def("to_onnx",
           [](const Model& model) {
             const std::string bytes = without_gil([&] { return model.to_onnx(); });
             return nb::bytes(bytes.data(), bytes.size());
           })
      .def("input_types",
           [](const Model& model) {
             std::vector<std::string> names;
             for (const TensorInfo& input : model.inputs())
               names.emplace_back(name_of(input.dtype));
             return to_python(names);
           })
      .def("inputs", [](const Model& model) { return to_python(model.inputs()); })
      .def("outputs", [](const Model& model) { return to_python(model.outputs()); })
      .def("threads", [](const Model& model) { return model.options().threads; })
      .def("isa", [](const Model& model) { return to_python(model.options().isa); })
      .def("settings", &settings_of)
      .def("with_options", &Model::with_options)
      .def("with_overrides", &with_overrides)
      .def("has_free_sizes", &Model::has_free_sizes)
      .def("with_sizes", &with_sizes)
      .def("with_sizes_of",
           [](const Model& model, const Dataset& data) {
             return without_gil([&] { return with_sizes_of(model, data); });
           })
      .def("with_sizes_to_run",
           [](const Model& model, const Dataset& data) {
             return without_gil([&] { return with_sizes_to_run(model, data); });
           })
      .def("for_one_sample", &for_one_sample)
      .def("run", &run_model);
}

void bind_data(nb::module_& module) {
  nb::class_<Preprocessing>(module, "Preprocessing").def(nb::new_(&preprocessing_of));
  nb::class_<Dataset>(module, "Dataset")
      .def_static("open",
                  [](nb::handle path) {
                    return without_gil([file = text_of(path)] { return Dataset::open(file); });
                  })
      .def_static("unlabelled",
                  [](nb::handle paths) {
                    return without_gil([files = texts_of(paths)] {
                      return Dataset::unlabelled({files.begin(), files.end()});
                    });
                  })
      .def_static("from_arrays", [](const nb::dict& arrays) {
        NamedTensors tensors;
        for (const auto& [name, array] : arrays)
          tensors[text_of(name)] = copy_of(nb::cast<Array>(array));
        return Dataset::from_tensors(std::move(tensors));
      });
  nb::class_<Samples>(module, "Samples")
      .def(nb::new_([](const Model& model, const Dataset& data, const Preprocessing& overrides) {
        return without_gil([&] { return samples_for(model, data, overrides); });
      }))
      .def("notes", [](const Samples& samples) { return to_python(samples.notes()); })
      .def("split", [](const Samples& samples, const std::string& name,
                       uint64_t seed) { return split_named(samples, name, seed); })
      .def("choose", &Samples::choose);
}

Target target_of(const std::string& name, const std::optional<std::string>& ram, bool by_rows) {
  return {name, ram ? std::optional(size_in_bytes(*ram)) : std::nullopt, by_rows};
}

}  // namespace

void bind_model(nb::module_& module) {
  bind_data(module);
  bind_model_class(module);
  nb::class_<Target>(module, "Target")
      .def(nb::new_(&target_of), nb::arg(), nb::arg().none(), nb::arg());
  module.def("available_isas", [] { return to_python(available_isas()); });
  module.def("target_names", [] { return to_python(target_names()); });
}

}  // namespace dunnock::python
