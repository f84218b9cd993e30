#pragma once

#include <memory>

#include "cli/command.h"

// The commands, in the order of --help. commands/NAME.cc defines NAME_command().
// clang-format off
#define DUNNOCK_COMMANDS(COMMAND) \
  COMMAND(inspect)                \
  COMMAND(run)                    \
  COMMAND(eval)                   \
  COMMAND(quantize)               \
  COMMAND(verify)                 \
  COMMAND(bench)                  \
  COMMAND(train)                  \
  COMMAND(export)                 \
  COMMAND(merge)                  \
  COMMAND(convert)
// clang-format on

namespace dunnock::cli {

#define DUNNOCK_DECLARE_COMMAND(name) std::unique_ptr<Command> name##_command();
DUNNOCK_COMMANDS(DUNNOCK_DECLARE_COMMAND)
#undef DUNNOCK_DECLARE_COMMAND

}  // namespace dunnock::cli
