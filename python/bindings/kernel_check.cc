#include "dunnock/kernel_check.h"

#include <nanobind/stl/vector.h>

#include "python/bindings/bind.h"
#include "python/bindings/crossing.h"

namespace dunnock::python {
namespace {

namespace check = kernel_check;

template <typename T>
using Flat = nb::ndarray<const T, nb::ndim<1>, nb::c_contig, nb::device::cpu>;

template <typename T>
nb::object flat_array_of(const std::vector<T>& values) {
  return nb::ndarray<nb::numpy, T>(const_cast<T*>(values.data()), {values.size()})
      .cast(nb::rv_policy::copy);
}

template <typename T>
std::vector<T> values_in(nb::handle array) {
  const auto flat = nb::cast<Flat<T>>(array);
  return {flat.data(), flat.data() + flat.size()};
}

template <typename Number>
auto float_function_of(const nb::callable& function) {
  return [&function](const check::Reals& operands) {
    nb::list arrays;
    for (const std::vector<double>& operand : operands) arrays.append(flat_array_of(operand));
    return values_in<Number>(function(arrays));
  };
}

check::Kernel kernel_of(const nb::callable& kernel) {
  return [&kernel](const check::Inputs& inputs, check::Quantized& output) {
    nb::list operands;
    for (const check::Quantized& input : inputs) {
      operands.append(nb::make_tuple(
          input.sums.empty() ? flat_array_of(input.codes) : flat_array_of(input.sums),
          flat_array_of(input.scales), input.zero_point));
    }
    output.codes = values_in<int8_t>(kernel(operands, output.scale(), output.zero_point));
  };
}

nb::tuple check_kernel(const std::vector<check::Operand>& operands, const nb::callable& function,
                       bool is_binary32, const nb::callable& kernel, uint64_t seed, size_t values,
                       bool same_encoding, float output_scale, int8_t output_zero_point) {
  const check::Options options{seed, values, same_encoding, output_scale, output_zero_point};
  const check::Result result =
      is_binary32
          ? check::run(operands, float_function_of<float>(function), kernel_of(kernel), options)
          : check::run(operands, float_function_of<double>(function), kernel_of(kernel), options);
  return nb::make_tuple(result.values_checked, result.mismatches, result.undecided,
                        str_of(result.cause), str_of(result.message));
}

}  // namespace

void bind_kernel_check(nb::module_& module) {
  nb::class_<check::Operand>(module, "Operand")
      .def_static("activation", &check::activation)
      .def_static("weights", &check::weights)
      .def_static("bias", &check::bias);
  module.def("check_kernel", &check_kernel);
}

}  // namespace dunnock::python
