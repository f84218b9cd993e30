#include "mcu/emulator/program.h"

#include <cmath>

#include "core/error.h"
#include "core/files.h"
#include "core/shape.h"

namespace dunnock::mcu {
namespace {

constexpr uint32_t kMegabyte = 1 << 20;
constexpr uint32_t kBoardRamBytes = 16 * kMegabyte;
/// The emulator's clock advances by 2^kClockShift nanoseconds an instruction.
constexpr int kClockShift = 7;

Tool cross_compiler() {
  return {"arm-none-eabi-gcc",
          "on Debian or Ubuntu, run `sudo apt install gcc-arm-none-eabi libnewlib-arm-none-eabi`; "
          "elsewhere, install the Arm GNU Toolchain, version 12 or later"};
}

Tool emulator() {
  return {"qemu-system-arm",
          "on Debian or Ubuntu, run `sudo apt install qemu-system-arm`; elsewhere, install QEMU, "
          "version 7.2 or later"};
}

void append(std::vector<std::string>& words, const std::vector<std::string>& more) {
  words.insert(words.end(), more.begin(), more.end());
}

}  // namespace

int64_t instructions_between(const Board& board, board::Time start, board::Time end) {
  const double wrapped = end.ticks - start.ticks;
  const double roughly = (end.hundredths - start.hundredths) * (board.ticks_per_second / 100.0);
  const double ticks = wrapped + std::round((roughly - wrapped) * 0x1p-32) * 0x1p32;
  return std::llround(ticks * 1e9 / static_cast<double>(board.ticks_per_second << kClockShift));
}

int64_t instructions_in(const Board& board, const board::Call& call) {
  return instructions_between(board, call.start, call.end) - board::Call::kInstructionsAround;
}

SourceFile board_file(const std::string& name) {
  return {name, std::string(embedded_file("src/mcu/board/" + name))};
}

Program::Program(const Board& board, std::span<const SourceFile> sources, ProgramOptions options)
    : board_(board), options_(std::move(options)) {
  std::vector<SourceFile> files(sources.begin(), sources.end());
  for (const char* name : {"board.h", "messages.h", "link.ld", "board_startup.cpp"}) {
    files.push_back(board_file(name));
  }
  write_sources(folder_.path(), files);
  std::vector<std::string> objects;
  for (const SourceFile& file : files) {
    if (!file.path.ends_with(".c") && !file.path.ends_with(".cpp")) continue;
    objects.push_back(
        fmt::format("{}{}.o", file.path.starts_with("board_") ? "board_" : "", objects.size()));
    compile(file.path, objects.back());
  }
  link(objects);
}

void Program::compile(const std::string& path, const std::string& object) const {
  std::vector<std::string> arguments = board_.flags;
  append(arguments, {"-O2", "-ffunction-sections", "-fdata-sections", "-pipe", "-I.", "-c", path,
                     "-o", object, fmt::format("-DBOARD_COUNTERS={:#x}", board_.counters)});
  for (const std::string& macro : options_.macros) arguments.push_back("-D" + macro);
  if (path.ends_with(".cpp")) append(arguments, {"-fno-exceptions", "-fno-rtti"});
  if (path.starts_with("board_")) {
    arguments.emplace_back("-fno-tree-loop-distribute-patterns");
  } else {
    append(arguments, options_.flags);
  }
  const ToolResult result =
      run_tool(cross_compiler(), arguments, folder_.path(), options_.time_limit);
  if (!result.succeeded) {
    refuse("{} failed on {}:\n{}\nTo get one that works: {}", cross_compiler().program, path,
           result.output, cross_compiler().how_to_get);
  }
}

void Program::link(const std::vector<std::string>& objects) const {
  std::vector<std::string> arguments = board_.flags;
  append(arguments, objects);
  append(arguments,
         {"-nostartfiles", "-lm", "-o", elf_path().filename(),
          fmt::format("-Wl,--gc-sections,--defsym=FLASH_START={},--defsym=FLASH_BYTES={},"
                      "--defsym=RAM_START={},--defsym=RAM_BYTES={},-T,link.ld",
                      board_.flash_start, board_.flash_bytes, board_.ram_start, kBoardRamBytes)});
  const ToolResult result =
      run_tool(cross_compiler(), arguments, folder_.path(), options_.time_limit);
  if (result.succeeded) return;
  if (result.output.find("overflowed") != std::string::npos) {
    refuse(
        "the program is too large for the emulated {} board, with its {} MB of flash and {} MB "
        "of RAM; it can still be exported",
        board_.machine, ceil_div(board_.flash_bytes, kMegabyte), kBoardRamBytes / kMegabyte);
  }
  refuse("{} failed to link:\n{}\nTo get one that works: {}", cross_compiler().program,
         result.output, cross_compiler().how_to_get);
}

std::string Program::run(std::string_view input) const {
  const TemporaryFolder files;
  write_file(files.path() / "input", input);
  const ToolResult result = run_tool(
      emulator(),
      {"-machine", std::string(board_.machine), "-display", "none", "-serial", "none", "-monitor",
       "none", "-nic", "none", "-semihosting-config", "enable=on,target=native", "-icount",
       fmt::format("shift={},align=off,sleep=off", kClockShift), "-kernel", elf_path()},
      files.path(), options_.time_limit);
  if (!result.succeeded) {
    refuse("the program failed on the emulated {} board: {}", board_.machine, result.output);
  }
  return read_file(files.path() / "output");
}

}  // namespace dunnock::mcu
