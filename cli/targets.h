// The flags and tables of the commands that take a microcontroller as their --target.
#pragma once

#include <optional>

#include "cli/flags.h"
#include "cli/report.h"
#include "dunnock/firmware.h"

namespace dunnock::cli {

/// --target, --ram and --input.
class TargetFlags {
 public:
  /// For a command that runs on the host unless told otherwise.
  void declare(Flags& flags);
  /// For one that only makes firmware. The host's is the portable one.
  void declare_required(Flags& flags);
  void declare_for_training(Flags& flags);

  /// Nothing for the host, for which it refuses --ram and --input rows.
  std::optional<Target> chosen() const;
  /// Training on the host counts the RAM of a Cortex-M7.
  Target chosen_for_training() const;

 private:
  Flags::Flag& declare(
      Flags& flags, const std::string& for_host, std::string_view remark,
      std::string_view without_ram = "the least that is within 3% of the best speed");

  Target target_{.name = ""};
};

/// Whether the stack and flash of a FirmwareReport were measured or are bounds.
enum class Figures : uint8_t { kUpperBounds, kMeasured };

/// RAM, flash, what stays float and, if measured, instructions.
void report_firmware(const FirmwareReport& firmware, const Target& target, Figures figures,
                     Report& report);
/// The instructions of each layer.
void report_profile(const FirmwareReport& firmware, Report& report);

}  // namespace dunnock::cli
