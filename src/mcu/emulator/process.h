// Outside tools.
#pragma once

#include <chrono>
#include <filesystem>
#include <string>
#include <vector>

namespace dunnock::mcu {

struct Tool {
  std::string program;
  /// Completes the refusal "PROGRAM is not on the PATH: ".
  std::string how_to_get;
};

struct ToolResult {
  bool succeeded;
  /// Standard output and standard error together.
  std::string output;
};

/// Runs a tool in `folder`, with no shell. Refuses if it is missing or passes the time limit.
ToolResult run_tool(const Tool& tool, std::vector<std::string> arguments,
                    const std::filesystem::path& folder, std::chrono::seconds time_limit);

}  // namespace dunnock::mcu
