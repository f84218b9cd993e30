#include "mcu/emulator/program.h"

#include <gtest/gtest.h>

#include <cstring>

#include "core/error.h"
#include "core/files.h"
#include "dunnock/target.h"

namespace dunnock::mcu {
namespace {

using namespace std::chrono_literals;

/// Times a function of 4 + 2 * turns instructions and 24 bytes of stack, for each number that it is
/// sent.
const SourceFile kKnownLoop[] = {{"loop.cpp", R"(
#include "board.h"
uint32_t turns;
__attribute__((naked)) void loop() {
  asm("push {r4-r8, lr}\n ldr r0, =turns\n ldr r0, [r0]\n"
      "1: subs r0, #1\n bne 1b\n pop {r4-r8, pc}\n .ltorg");
}
bool board::main() {
  while (receive(&turns, sizeof turns)) {
    const Call call = timed(loop);
    send(&call, sizeof call);
  }
  return true;
})"}};

std::string refusal_of(const auto& work) {
  try {
    work();
  } catch (const Error& error) {
    return error.what();
  }
  return "no refusal";
}

TEST(Program, CountsALoopOfKnownLengthExactly) {
  const std::vector<uint32_t> turns = {1, 2, 3, 4, 5, 6, 7, 1000, 12345, 10'000'001};
  for (const std::string_view target : target_names()) {
    const Program program(board_for(target), kKnownLoop);
    const std::string sent = program.run(as_chars(std::as_bytes(std::span(turns))));
    std::vector<board::Call> calls(turns.size());
    ASSERT_EQ(sent.size(), calls.size() * sizeof(board::Call));
    std::memcpy(calls.data(), sent.data(), sent.size());
    for (size_t i = 0; i < turns.size(); ++i) {
      EXPECT_EQ(instructions_in(program.board(), calls[i]), 4 + 2 * turns[i]) << target;
      EXPECT_EQ(calls[i].stack_bytes, 24) << target;
    }
  }
}

TEST(Program, CountsPastTheWrapOfTheCounter) {
  // 5 billion instructions of 128 ns are 640 s, and 16 billion ticks of 25 MHz.
  const board::Time start{.ticks = 0xfffffff0, .hundredths = 7};
  const board::Time end{.ticks = static_cast<uint32_t>(start.ticks + 16'000'000'000),
                        .hundredths = start.hundredths + 64'001};
  EXPECT_EQ(instructions_between(board_for("cortex-m7"), start, end), 5'000'000'000);
}

TEST(Program, ReportsAFault) {
  const SourceFile source[] = {
      {"trap.cpp", "#include \"board.h\"\nbool board::main() { __builtin_trap(); }"}};
  const Program program(board_for("cortex-m4"), source);
  EXPECT_NE(refusal_of([&] { program.run(""); }).find("took a fault"), std::string::npos);
}

TEST(Program, RefusesWhatIsTooLargeForTheBoard) {
  const SourceFile source[] = {{"large.cpp", R"(
#include "board.h"
__attribute__((section(".arena"))) char arena[17 << 20];
bool board::main() { return receive(arena, 1); })"}};
  EXPECT_NE(refusal_of([&] { Program(board_for("cortex-m7"), source); }).find("too large"),
            std::string::npos);
}

TEST(Tool, IsStoppedAtItsTimeLimitAndLeavesNoFolder) {
  std::filesystem::path path;
  {
    const TemporaryFolder folder;
    path = folder.path();
    write_file(path / "left", "behind");
    EXPECT_EQ(refusal_of([&] { run_tool({"sleep"}, {"1000"}, path, 0s); }),
              "sleep was stopped after 0 seconds");
  }
  EXPECT_FALSE(std::filesystem::exists(path));
}

TEST(Tool, TakesItsArgumentsAsText) {
  EXPECT_EQ(run_tool({"echo"}, {"$HOME; `id`", "*"}, ".", 60s).output, "$HOME; `id` *\n");
}

}  // namespace
}  // namespace dunnock::mcu
