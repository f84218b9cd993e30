// State, and the streams that carry it.
#include "dunnock/stream.h"

#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include "python/bindings/bind.h"
#include "python/bindings/reports.h"

namespace dunnock::python {
namespace {

nb::list run_stream(Stream& stream, const std::vector<Array>& arrays) {
  const std::vector<TensorView> inputs = views_of(arrays);
  std::vector<Tensor> outputs;
  without_gil([&] {
    expect_finite(stream.model(), inputs);
    stream.run(inputs, outputs);
  });
  return arrays_of(std::move(outputs));
}

Model with_named_state(const Model& model, const nb::dict& outputs_by_input) {
  std::vector<StatePair> pairs;
  for (const auto& [input, output] : outputs_by_input)
    pairs.push_back({text_of(input), text_of(output)});
  return with_state(model, pairs);
}

}  // namespace

void bind_stream(nb::module_& module) {
  nb::class_<Stream>(module, "Stream")
      .def(nb::init<Model>())
      .def("run", &run_stream)
      .def("reset", &Stream::reset)
      .def("state", [](const Stream& stream) {
        return arrays_of({stream.state().begin(), stream.state().end()});
      });
  module.def("state_of", [](const Model& model) { return to_python(state_of(model)); });
  module.def("with_state", &with_named_state);
  module.def("without_state", &without_state);
}

}  // namespace dunnock::python
