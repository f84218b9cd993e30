#include "python/bindings/reports.h"

namespace dunnock::python {
namespace {

nb::object record(const char* type,
                  std::initializer_list<std::pair<const char*, nb::object>> fields) {
  nb::dict keywords;
  for (const auto& [name, value] : fields) keywords[name] = value;
  return nb::module_::import_("dunnock.reports").attr(type)(**keywords);
}

}  // namespace

// clang-format off
#define FIELD(name) {#name, to_python(item.name)}
// clang-format on

nb::object to_python(const TensorInfo& item) {
  return record("TensorInfo",
                {FIELD(name), FIELD(dtype), FIELD(shape), FIELD(scale), FIELD(zero_point)});
}

nb::object to_python(const LayerInfo& item) {
  return record("LayerInfo",
                {FIELD(name), FIELD(node_name), FIELD(operator_name), FIELD(description),
                 FIELD(output), FIELD(macs), FIELD(weight_bytes), FIELD(is_float)});
}

nb::object to_python(const Inspection& item) {
  return record("Inspection", {FIELD(layers), FIELD(macs), FIELD(weight_bytes), FIELD(ram_bytes),
                               FIELD(live_macs), FIELD(is_quantized), FIELD(float_layers)});
}

nb::object to_python(const LayerProfile& item) {
  return record("LayerProfile", {FIELD(info), FIELD(time), FIELD(ram_bytes), FIELD(error)});
}

nb::object to_python(const Profile& item, std::string_view title) {
  return record("Profile", {FIELD(layers),
                            FIELD(machine),
                            FIELD(flash_bytes),
                            FIELD(time),
                            FIELD(ram_bytes),
                            FIELD(error),
                            FIELD(time_note),
                            FIELD(error_note),
                            {"html", to_python(to_html(item, title))}});
}

nb::object to_python(const StepTime& item) {
  return record("StepTime", {FIELD(kernel), FIELD(layers), FIELD(macs), FIELD(median_us)});
}

nb::object to_python(const BenchReport& item) {
  return record("BenchReport",
                {FIELD(median_us), FIELD(fastest_us), FIELD(percentile_90_us), FIELD(runs),
                 FIELD(batch), FIELD(threads), FIELD(isa), FIELD(steps)});
}

nb::object to_python(const Evaluation& item) {
  return record("Evaluation", {FIELD(accuracy),
                               FIELD(top5_accuracy),
                               {"samples", to_python(item.samples())},
                               FIELD(classes),
                               FIELD(labels),
                               FIELD(predictions),
                               FIELD(better_order),
                               FIELD(better_accuracy)});
}

nb::object to_python(const QuantizeScore& item) {
  return record("QuantizeScore",
                {FIELD(samples), FIELD(is_held_out), FIELD(accuracy_before), FIELD(accuracy_after),
                 FIELD(agreement), FIELD(signal_to_noise_db)});
}

nb::object to_python(const WeightsOutOfRange& item) {
  return record("WeightsOutOfRange", {FIELD(layer), FIELD(count), FIELD(total), FIELD(largest)});
}

nb::object to_python(const SensitiveLayer& item) {
  return record("SensitiveLayer", {FIELD(layer), FIELD(name), FIELD(signal_to_noise_db)});
}

nb::object to_python(const QuantizeReport& item) {
  return record("QuantizeReport",
                {FIELD(bytes_before), FIELD(bytes_after), FIELD(is_weights_only),
                 FIELD(calibration_samples), FIELD(float_layers), FIELD(out_of_range), FIELD(score),
                 FIELD(sensitive_layers), FIELD(kept_layers), FIELD(misses_budget), FIELD(notes)});
}

nb::object to_python(const VerifiedOperator& item) {
  return record("VerifiedOperator", {FIELD(layer),
                                     FIELD(name),
                                     FIELD(op),
                                     FIELD(shape),
                                     FIELD(guarantee),
                                     FIELD(fused_into),
                                     {"values_checked", to_python(item.total.values_checked)},
                                     {"mismatches", to_python(item.total.mismatches)}});
}

nb::object to_python(const Mismatch& item) {
  return record("Mismatch",
                {FIELD(layer), FIELD(name), FIELD(op), FIELD(fused_with), FIELD(check),
                 FIELD(backend), FIELD(input), FIELD(element), FIELD(expected), FIELD(actual)});
}

nb::object to_python(const VerifyReport& item) {
  return record("VerifyReport", {FIELD(values_checked),
                                 FIELD(mismatches),
                                 FIELD(backends),
                                 FIELD(samples),
                                 FIELD(seed),
                                 FIELD(operators),
                                 FIELD(first_mismatch),
                                 {"message", to_python(describe_mismatch(item))}});
}

nb::object to_python(const LayerError& item) {
  return record("LayerError", {FIELD(layer), FIELD(name), FIELD(op), FIELD(own_snr_db),
                               FIELD(total_snr_db), FIELD(clipped_share)});
}

nb::object to_python(const FirmwareLayer& item) {
  return record("FirmwareLayer", {FIELD(name), FIELD(operation), FIELD(shape), FIELD(macs),
                                  FIELD(is_float), FIELD(instructions), FIELD(ram_bytes)});
}

nb::object to_python(const FirmwareReport& item) {
  return record("FirmwareReport", {{"ram_bytes", to_python(item.ram_bytes())},
                                   FIELD(arena_bytes),
                                   FIELD(stack_bytes),
                                   FIELD(flash_bytes),
                                   FIELD(least_ram_bytes),
                                   FIELD(fullest_layer),
                                   FIELD(macs),
                                   FIELD(instructions),
                                   FIELD(layers)});
}

nb::object to_python(const Export& item) {
  return record("Export", {FIELD(name), FIELD(files), FIELD(report), FIELD(notes)});
}

nb::object to_python(const HeldOutScore& item) {
  return record("HeldOutScore", {FIELD(samples), FIELD(accuracy), FIELD(error)});
}

nb::object to_python(const Epoch& item) {
  return record("Epoch", {FIELD(number), FIELD(of), FIELD(loss), FIELD(score)});
}

nb::object to_python(const CurvePoint& item) {
  return record("CurvePoint", {FIELD(step), FIELD(rate), FIELD(loss)});
}

nb::object to_python(const TrainReport& item) {
  return record("TrainReport", {FIELD(job),
                                FIELD(before),
                                FIELD(after),
                                FIELD(old_before),
                                FIELD(old_after),
                                FIELD(plan),
                                FIELD(trained_weights),
                                FIELD(trained_biases),
                                FIELD(ram_bytes),
                                FIELD(rate),
                                FIELD(samples),
                                FIELD(is_held_out),
                                FIELD(steps),
                                FIELD(was_stopped),
                                FIELD(epochs),
                                FIELD(curve),
                                FIELD(samples_per_second),
                                FIELD(emulated),
                                FIELD(weights_sha256),
                                FIELD(notes)});
}

nb::object to_python(const TrainingRam& item) {
  return record("TrainingRam", {FIELD(saving), FIELD(bytes)});
}

nb::object to_python(const EmulatedStep& item) {
  return record("EmulatedStep", {FIELD(instructions), FIELD(ram_bytes), FIELD(flash_bytes)});
}

nb::object to_python(const Merged& item) {
  return record("MergeReport", {FIELD(steps), FIELD(added_classes), FIELD(weights_sha256)});
}

#undef FIELD

nb::object to_python(const TrainingPlan& item) {
  return nb::module_::import_("json").attr("loads")(str_of(item.to_json()));
}

}  // namespace dunnock::python
