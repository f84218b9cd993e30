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
#include "mcu/emulator/process.h"
#include "mcu/targets.h"

namespace dunnock::mcu {

int64_t instructions_between(const Board& board, board::Time start, board::Time end);
/// From the called function's first instruction to its return.
int64_t instructions_in(const Board& board, const board::Call& call);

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

 private:
  std::filesystem::path elf_path() const { return folder_.path() / "program.elf"; }
  void compile(const std::string& path, const std::string& object) const;
  void link(const std::vector<std::string>& objects) const;

  const Board& board_;
  ProgramOptions options_;
  TemporaryFolder folder_;
};

}  // namespace dunnock::mcu
