// Builds sources for an emulated board with gcc-arm-none-eabi, and runs them in qemu-system-arm.
#pragma once

#include <chrono>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "core/folders.h"
#include "mcu/board/messages.h"
#include "mcu/embedded.h"
#include "mcu/process.h"

namespace dunnock::mcu {

struct Board {
  std::string_view target;
  /// What a compiler needs to know of the core.
  std::vector<std::string> flags;
  std::string_view machine;
  uint32_t flash_start;
  uint32_t flash_bytes;
  uint32_t ram_start;
  uint32_t counters;
  int64_t ticks_per_second;

  int64_t instructions_between(board::Time start, board::Time end) const;
  /// From the called function's first instruction to its return.
  int64_t instructions_in(const board::Call& call) const;
};

/// The board that stands for a target. For "portable" it has a Cortex-M3.
const Board& board_for(std::string_view target);

/// From src/mcu/board/.
SourceFile board_file(const std::string& name);

struct ProgramOptions {
  /// For the sources that are not the board's. They come after -O2, which they may replace.
  std::vector<std::string> flags;
  /// Defined for every source.
  std::vector<std::string> macros;
  /// For each run of a tool.
  std::chrono::seconds time_limit{600};
};

/// A linked program, in a temporary folder of its own.
class Program {
 public:
  /// Compiles the .c and .cpp files among `sources`, one of which defines board::main() of
  /// board/board.h. Those named board_* count as the board's, and not in the sizes that link.ld
  /// marks. Refuses a program too large for the board.
  Program(const Board& board, std::span<const SourceFile> sources, ProgramOptions options = {});

  /// Runs it from reset, and returns what it sent.
  std::string run(std::string_view input) const;

  const Board& board() const { return board_; }
  std::filesystem::path elf_path() const { return folder_.path() / "program.elf"; }

 private:
  void compile(const std::string& path, const std::string& object) const;
  void link(const std::vector<std::string>& objects) const;

  const Board& board_;
  ProgramOptions options_;
  TemporaryFolder folder_;
};

}  // namespace dunnock::mcu
