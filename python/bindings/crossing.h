// How arrays, text, errors and interrupts cross between Python and the library.
#pragma once

#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "dunnock/model.h"
#include "dunnock/progress.h"
#include "dunnock/tensor_view.h"

namespace dunnock::python {

namespace nb = nanobind;

using Array = nb::ndarray<nb::ro, nb::c_contig, nb::device::cpu>;

/// Refuses a type that no tensor has.
std::vector<TensorView> views_of(const std::vector<Array>& arrays);
Tensor copy_of(const Array& array);

/// Refuses NaN and infinities in the inputs of a call.
void expect_finite(const Model& model, std::span<const TensorView> inputs);
/// A NumPy array that takes over the tensor's memory.
nb::object array_of(Tensor tensor);
nb::list arrays_of(std::vector<Tensor> tensors);

/// Names in models and data need not be UTF-8, so they cross as Python's file names do.
nb::str str_of(std::string_view text);
std::string text_of(nb::handle str);
std::vector<std::string> texts_of(nb::handle strs);

/// For work without the GIL. It throws if Ctrl-C was pressed, and calls `listener` unless that is
/// None. The caller keeps `listener` alive.
Progress interruptible(nb::handle listener);

template <typename Work>
auto without_gil(Work&& work) {
  const nb::gil_scoped_release released;
  return work();
}

/// Makes refusals the exceptions of dunnock.errors.
void translate_errors();

}  // namespace dunnock::python
