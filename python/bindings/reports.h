// The library's results as the dataclasses of dunnock.reports.
#pragma once

#include <optional>
#include <type_traits>

#include "dunnock/dunnock.h"

#include "python/bindings/crossing.h"

namespace dunnock::python {

nb::object to_python(const TensorInfo& item);
nb::object to_python(const LayerInfo& item);
nb::object to_python(const Inspection& item);
nb::object to_python(const LayerProfile& item);
nb::object to_python(const Profile& item, std::string_view title);
nb::object to_python(const StepTime& item);
nb::object to_python(const BenchReport& item);
nb::object to_python(const Evaluation& item);
nb::object to_python(const QuantizeScore& item);
nb::object to_python(const WeightsOutOfRange& item);
nb::object to_python(const SensitiveLayer& item);
nb::object to_python(const QuantizeReport& item);
nb::object to_python(const VerifiedOperator& item);
nb::object to_python(const Mismatch& item);
nb::object to_python(const VerifyReport& item);
nb::object to_python(const LayerError& item);
nb::object to_python(const FirmwareLayer& item);
nb::object to_python(const FirmwareReport& item);
nb::object to_python(const Export& item);
nb::object to_python(const TrainingPlan& item);
nb::object to_python(const HeldOutScore& item);
nb::object to_python(const Epoch& item);
nb::object to_python(const CurvePoint& item);
nb::object to_python(const EmulatedStep& item);
nb::object to_python(const TrainReport& item);
nb::object to_python(const TrainingRam& item);
/// Without the model.
nb::object to_python(const Merged& item);

inline nb::object to_python(std::string_view text) { return str_of(text); }
inline nb::object to_python(const std::string& text) { return str_of(text); }

inline nb::object to_python(const std::filesystem::path& path) {
  return nb::module_::import_("pathlib").attr("Path")(str_of(path.native()));
}

template <typename Scalar>
requires std::is_scalar_v<Scalar> nb::object to_python(Scalar value) {
  if constexpr (std::is_enum_v<Scalar>)
    return str_of(name_of(value));
  else
    return nb::cast(value);
}

template <typename Item>
nb::object to_python(const std::optional<Item>& item) {
  return item ? to_python(*item) : nb::none();
}

/// A tuple.
template <typename Item>
nb::object to_python(const std::vector<Item>& items) {
  nb::list list;
  for (const Item& item : items) list.append(to_python(item));
  return nb::tuple(list);
}

template <typename Work>
nb::object report_of(Work&& work) {
  return to_python(without_gil(work));
}

}  // namespace dunnock::python
