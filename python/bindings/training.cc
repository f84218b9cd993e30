#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>

#include "python/bindings/bind.h"
#include "python/bindings/reports.h"

namespace dunnock::python {
namespace {

TrainingPlan plan_of(nb::handle biases_from, const nb::dict& weights) {
  TrainingPlan plan{text_of(biases_from)};
  for (const auto& [layer, share] : weights)
    plan.weights.emplace_back(text_of(layer), nb::cast<double>(share));
  return plan;
}

nb::tuple train_model(const Model& model, const Dataset& data, TrainOptions options,
                      nb::handle on_epoch, nb::handle progress) {
  bool should_stop = false;
  options.progress = interruptible(progress);
  options.should_stop = [&] { return should_stop; };
  options.on_epoch = [&](const Epoch& epoch) {
    const nb::gil_scoped_acquire acquired;
    should_stop = !on_epoch.is_none() && nb::bool_(on_epoch(to_python(epoch)));
  };
  const Trained result = without_gil([&] { return train(model, data, options); });
  return nb::make_tuple(result.model, to_python(result.report));
}

nb::object training_ram(const Model& model, const Target& target, const std::string& loss,
                        const std::optional<TrainingPlan>& plan, int64_t new_classes) {
  return report_of([&] {
    return inspect_training(model, {loss_named(loss), plan}, target, new_classes);
  });
}

void bind_learning_firmware(nb::module_& module) {
  const auto options_of = [](const std::string& loss, const std::optional<TrainingPlan>& plan,
                             int accumulation, int64_t spare_classes) {
    return TrainableOptions{loss_named(loss), plan, accumulation, spare_classes};
  };
  nb::class_<TrainableOptions>(module, "TrainableOptions")
      .def(nb::new_(options_of), nb::arg(), nb::arg().none(), nb::arg(), nb::arg());
  module.def("export_trainable",
             [](const Model& model, const Target& target, const TrainableOptions& options,
                nb::handle folder, nb::handle name) {
               return report_of([&, path = text_of(folder), prefix = text_of(name)] {
                 return export_trainable(model, target, options, path, prefix);
               });
             });
  module.def("merge_checkpoint", [](const Model& model, nb::handle checkpoint) {
    const Merged merged =
        without_gil([&, path = text_of(checkpoint)] { return merge_checkpoint(model, path); });
    return nb::make_tuple(merged.model, to_python(merged));
  });
}

}  // namespace

void bind_training(nb::module_& module) {
  nb::enum_<Job>(module, "Job")
      .value("NEW_TASK", Job::kNewTask)
      .value("ADD_CLASSES", Job::kAddClasses);
  nb::class_<TrainingPlan>(module, "TrainingPlan")
      .def(nb::new_(&plan_of))
      .def_static("load", [](nb::handle path) { return TrainingPlan::load(text_of(path)); });
  nb::class_<TrainOptions>(module, "TrainOptions")
      .def(nb::new_([](const std::string& loss) { return TrainOptions{.loss = loss_named(loss)}; }))
      .def_rw("preprocessing", &TrainOptions::preprocessing)
      .def_rw("job", &TrainOptions::job)
      .def_rw("replay", &TrainOptions::replay)
      .def_rw("plan", &TrainOptions::plan)
      .def_rw("target", &TrainOptions::target)
      .def_rw("epochs", &TrainOptions::epochs)
      .def_rw("steps", &TrainOptions::steps)
      .def_rw("rate", &TrainOptions::rate)
      .def_rw("accumulation", &TrainOptions::accumulation)
      .def_rw("flips", &TrainOptions::flips)
      .def_rw("uses_qas", &TrainOptions::uses_qas)
      .def_rw("emulates", &TrainOptions::emulates)
      .def_rw("seed", &TrainOptions::seed);
  bind_learning_firmware(module);
  module.def("inspect_training", &training_ram, nb::arg(), nb::arg(), nb::arg(), nb::arg().none(),
             nb::arg());
  module.def("train", &train_model, nb::arg(), nb::arg(), nb::arg(), nb::arg().none(),
             nb::arg().none());
}

}  // namespace dunnock::python
