#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include "core/files.h"
#include "python/bindings/bind.h"
#include "python/bindings/reports.h"

namespace dunnock::python {
namespace {

using nb::literals::operator""_a;

/// The model, the report and, given a budget, the points lost.
nb::tuple quantize_model(const Model& model, const std::string& to,
                         const std::optional<Dataset>& data, const Preprocessing& preprocessing,
                         int64_t samples, uint64_t seed, std::optional<double> max_drop,
                         nb::handle progress) {
  const QuantizeOptions options{.to = precision_named(to),
                                .preprocessing = preprocessing,
                                .calibration_samples = samples,
                                .max_drop = max_drop,
                                .seed = seed,
                                .progress = interruptible(progress)};
  const Quantized result = without_gil([&] { return quantize(model, data, options); });
  return nb::make_tuple(result.model, to_python(result.report),
                        max_drop ? points_lost(result.report) : 0);
}

/// Writes the page as well, unless `path` is None.
nb::object profile_model(const Model& model, const std::optional<Dataset>& data,
                         const Preprocessing& preprocessing, const std::optional<Model>& original,
                         const std::optional<std::string>& to, int64_t samples,
                         const std::optional<Target>& target, nb::handle title, nb::handle path,
                         nb::handle progress) {
  ProfileOptions options{data,   preprocessing,          original, {}, samples,
                         target, interruptible(progress)};
  if (to) options.to = precision_named(*to);
  const Profile result = without_gil([&] { return profile(model, options); });
  if (!path.is_none()) write_file(text_of(path), to_html(result, text_of(title)));
  return to_python(result, text_of(title));
}

void bind_measuring(nb::module_& module) {
  module.def("profile", &profile_model, "model"_a, "data"_a.none(), "preprocessing"_a,
             "original"_a.none(), "to"_a.none(), "samples"_a, "target"_a.none(), "title"_a,
             "path"_a.none(), "progress"_a.none());
  module.def("inspect",
             [](const Model& model) { return report_of([&] { return inspect(model); }); });
  module.def("bench", [](const Model& model, int64_t batch, double seconds, bool times_steps) {
    return report_of([&] { return bench(model, {batch, seconds, times_steps}); });
  });
  module.def(
      "evaluate",
      [](const Model& model, const Samples& samples, int threads, nb::handle progress) {
        return report_of([&] {
          return evaluate(model, samples, {threads, interruptible(progress)});
        });
      },
      "model"_a, "samples"_a, "threads"_a, "progress"_a.none());
  module.def(
      "predict",
      [](const Model& model, const Samples& samples, int threads, nb::handle progress) {
        return arrays_of(without_gil([&] {
          return predict(model, samples, {threads, interruptible(progress)});
        }));
      },
      "model"_a, "samples"_a, "threads"_a, "progress"_a.none());
}

void bind_verifying(nb::module_& module) {
  nb::class_<VerifyOptions>(module, "VerifyOptions")
      .def(
          "__init__",
          [](VerifyOptions* options, const std::optional<Samples>& data, int64_t samples,
             uint64_t seed, const std::optional<Target>& target, nb::handle progress) {
            new (options) VerifyOptions{data, samples, seed, target, interruptible(progress)};
          },
          "data"_a.none(), "samples"_a, "seed"_a, "target"_a.none(), "progress"_a.none(),
          nb::keep_alive<1, 6>());
  module.def("verify", [](const Model& model, const VerifyOptions& options) {
    return report_of([&] { return verify(model, options); });
  });
  module.def("quantization_error", [](const Model& model, const VerifyOptions& options) {
    return report_of([&] { return quantization_error(model, options); });
  });
  module.def("dump_test_vectors",
             [](const Model& model, nb::handle folder, const VerifyOptions& options) {
               return report_of(
                   [&, path = text_of(folder)] { return dump_test_vectors(model, path, options); });
             });
  module.def("operator_model",
             [](const std::string& name, const std::vector<Shape>& shapes,
                const std::map<std::string, std::vector<double>>& attributes, uint64_t seed) {
               return without_gil([&] { return operator_model({name, shapes, attributes}, seed); });
             });
}

void bind_firmware(nb::module_& module) {
  module.def("inspect_firmware", [](const Model& model, const Target& target) {
    return report_of([&] { return inspect_firmware(model, target); });
  });
  module.def("bench_firmware", [](const Model& model, const Target& target) {
    return report_of([&] { return bench_firmware(model, target); });
  });
  module.def("export_firmware",
             [](const Model& model, const Target& target, nb::handle folder, nb::handle name) {
               return report_of([&, path = text_of(folder), prefix = text_of(name)] {
                 return export_firmware(model, target, path, prefix);
               });
             });
}

}  // namespace

void bind_workflows(nb::module_& module) {
  module.def("quantize", &quantize_model, "model"_a, "to"_a, "data"_a.none(), "preprocessing"_a,
             "samples"_a, "seed"_a, "max_drop"_a.none(), "progress"_a.none());
  bind_measuring(module);
  bind_verifying(module);
  bind_firmware(module);
}

}  // namespace dunnock::python
