#include "python/bindings/crossing.h"

#include <algorithm>
#include <array>
#include <chrono>
#include <memory>

#include "core/error.h"
#include "core/finite.h"
#include "core/text.h"
#include "dunnock/target.h"
#include "dunnock/train.h"

namespace dunnock::python {
namespace {

using Clock = std::chrono::steady_clock;

/// Taking the GIL may mean waiting for another thread, so it is not done more often than this.
constexpr auto kPollInterval = std::chrono::milliseconds(50);

/// By DType.
constexpr std::array<nb::dlpack::dtype, 8> kArrayTypes = {
    nb::dtype<float>(),   {static_cast<uint8_t>(nb::dlpack::dtype_code::Float), 16, 1},
    nb::dtype<int8_t>(),  nb::dtype<uint8_t>(),
    nb::dtype<int16_t>(), nb::dtype<int32_t>(),
    nb::dtype<int64_t>(), nb::dtype<bool>()};

template <typename... Details>
void set_error(const char* name, const Error& error, Details... details) {
  const nb::object type = nb::module_::import_("dunnock.errors").attr(name);
  const nb::str message = str_of(escaped(error.what()));
  PyErr_SetObject(type.ptr(), type(message.attr("replace")("\\x0a", "\n"), details...).ptr());
}

TensorView view_of(const Array& array) {
  const auto* const type = std::ranges::find(kArrayTypes, array.dtype());
  if (type == kArrayTypes.end())
    refuse("arrays must be of float32, float16, int8, uint8, int16, int32, int64 or bool");
  return {static_cast<DType>(type - kArrayTypes.begin()),
          Shape(array.shape_ptr(), array.shape_ptr() + array.ndim()), array.data()};
}

}  // namespace

std::vector<TensorView> views_of(const std::vector<Array>& arrays) {
  std::vector<TensorView> views;
  views.reserve(arrays.size());
  for (const Array& array : arrays) views.push_back(view_of(array));
  return views;
}

Tensor copy_of(const Array& array) {
  const TensorView view = view_of(array);
  return {view.dtype(), view.shape(), view.bytes()};
}

void expect_finite(const Model& model, std::span<const TensorView> inputs) {
  for (size_t i = 0; i < std::min(inputs.size(), model.inputs().size()); ++i)
    expect_finite_sample(model.inputs()[i].name, inputs[i].dtype(), inputs[i].bytes());
}

nb::object array_of(Tensor tensor) {
  auto held = std::make_unique<Tensor>(std::move(tensor));
  const nb::capsule owner(held.get(),
                          [](void* kept) noexcept { delete static_cast<Tensor*>(kept); });
  Tensor& kept = *held.release();
  std::array<size_t, kMaxRank> shape{};
  std::ranges::copy(kept.shape(), shape.begin());
  return nb::ndarray<nb::numpy>(kept.bytes().data(), kept.shape().size(), shape.data(), owner,
                                nullptr, kArrayTypes[static_cast<size_t>(kept.dtype())])
      .cast();
}

nb::list arrays_of(std::vector<Tensor> tensors) {
  nb::list arrays;
  for (Tensor& tensor : tensors) arrays.append(array_of(std::move(tensor)));
  return arrays;
}

nb::str str_of(std::string_view text) {
  PyObject* str = PyUnicode_DecodeFSDefaultAndSize(text.data(), std::ssize(text));
  if (str == nullptr) throw nb::python_error();
  return nb::steal<nb::str>(str);
}

std::string text_of(nb::handle str) {
  const nb::bytes bytes(nb::module_::import_("os").attr("fsencode")(str));
  return {bytes.c_str(), bytes.size()};
}

std::vector<std::string> texts_of(nb::handle strs) {
  std::vector<std::string> texts;
  for (const nb::handle str : strs) texts.push_back(text_of(str));
  return texts;
}

Progress interruptible(nb::handle listener) {
  return [listener, next_poll = Clock::time_point()](std::string_view stage, int64_t done,
                                                     int64_t total) mutable {
    if (done != total && Clock::now() < next_poll) return;
    const nb::gil_scoped_acquire acquired;
    if (PyErr_CheckSignals() != 0) throw nb::python_error();
    if (!listener.is_none()) listener(str_of(stage), done, total);
    next_poll = Clock::now() + kPollInterval;
  };
}

void translate_errors() {
  nb::register_exception_translator([](const std::exception_ptr& thrown, void*) {
    try {
      std::rethrow_exception(thrown);
    } catch (const BudgetError& error) {
      set_error("BudgetError", error, error.least_bytes());
    } catch (const DivergenceError& error) {
      set_error("DivergenceError", error);
    } catch (const Error& error) {
      set_error("Error", error);
    }
  });
}

}  // namespace dunnock::python
