// The host's half of what the programs in board/ have in common.
#pragma once

#include <cstring>

#include "core/error.h"
#include "mcu/emulator/device.h"

namespace dunnock::mcu {

/// Adds a program of board/ to an export named "model".
inline std::vector<SourceFile> with_harness(std::vector<SourceFile> sources,
                                            const std::string& program) {
  sources.insert(sources.end(), {board_file("harness.h"), board_file(program)});
  return sources;
}

inline ProgramOptions harness_options(const DeviceOptions& options) {
  ProgramOptions program = options.program;
  program.macros.emplace_back("MODEL_ARENA_ATTRIBUTE=__attribute__((section(\".arena\")))");
  if (options.runs_self_test) program.macros.emplace_back("BOARD_SELF_TEST");
  return program;
}

template <typename T>
void put(std::string& message, T value) {
  message.append(reinterpret_cast<const char*>(&value), sizeof value);
}

inline std::string_view take_bytes(std::string_view& message, size_t count) {
  ensure(count <= message.size(), "the board's answer is whole");
  const std::string_view bytes = message.substr(0, count);
  message.remove_prefix(count);
  return bytes;
}

template <typename T>
T take(std::string_view& message) {
  T value;
  std::memcpy(&value, take_bytes(message, sizeof value).data(), sizeof value);
  return value;
}

inline board::Report take_report(std::string_view& message) {
  const auto report = take<board::Report>(message);
  ensure(report.guards_are_whole != 0, "the firmware writes nothing beside its arena");
  ensure(report.self_test == -1, "the firmware passes its self-test");
  return report;
}

}  // namespace dunnock::mcu
