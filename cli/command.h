#pragma once

#include <cstdint>
#include <string>

#include "cli/flags.h"
#include "cli/report.h"

namespace dunnock::cli {

/// The program's exit status. A refusal is thrown as an Error.
enum class Status : uint8_t { kDone = 0, kCheckFailed = 1, kRefused = 2, kInternalError = 3 };

struct Help {
  std::string name;
  /// One line, for the list of commands.
  std::string summary;
  /// Follows the flags in the command's own --help: what else to know, and examples.
  std::string details;
};

/// A command keeps its arguments as members. Each has --json and --help without declaring them.
class Command {
 public:
  virtual ~Command() = default;

  virtual Help help() const = 0;
  virtual void declare(Flags& flags) = 0;
  virtual Status run(Report& report) = 0;
};

}  // namespace dunnock::cli
