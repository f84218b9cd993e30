// The parts of dunnock._core. _core.pyi declares what each adds.
#pragma once

#include <nanobind/nanobind.h>

namespace dunnock::python {

void bind_model(nanobind::module_& module);
void bind_stream(nanobind::module_& module);
void bind_workflows(nanobind::module_& module);
void bind_training(nanobind::module_& module);
void bind_kernel_check(nanobind::module_& module);

}  // namespace dunnock::python
