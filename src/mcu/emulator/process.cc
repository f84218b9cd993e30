#include "mcu/emulator/process.h"

#include <fcntl.h>
#include <poll.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cerrno>
#include <csignal>
#include <cstring>
#include <optional>

#include "core/error.h"
#include "core/stopping.h"

extern char** environ;

namespace dunnock::mcu {
namespace {

/// Starts a program whose output goes to `output`. Returns an error number, or 0.
int spawn(std::vector<std::string>& words, const std::filesystem::path& folder, int output,
          pid_t& child) {
  std::vector<char*> pointers(words.size() + 1);
  for (size_t i = 0; i < words.size(); ++i) pointers[i] = words[i].data();
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_addchdir_np(&actions, folder.c_str());
  posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
  posix_spawn_file_actions_adddup2(&actions, output, STDOUT_FILENO);
  posix_spawn_file_actions_adddup2(&actions, output, STDERR_FILENO);
  const int error = posix_spawnp(&child, pointers[0], &actions, nullptr, pointers.data(), environ);
  posix_spawn_file_actions_destroy(&actions);
  return error;
}

/// Reads until the writer closes its end. Returns false if time runs out first.
bool drain(int input, std::chrono::seconds time_limit, std::string& text) {
  using namespace std::chrono;
  const auto deadline = steady_clock::now() + time_limit;
  while (true) {
    const auto left = duration_cast<milliseconds>(deadline - steady_clock::now()).count();
    if (left <= 0) return false;
    pollfd waiting{.fd = input, .events = POLLIN};
    if (poll(&waiting, 1, static_cast<int>(left)) <= 0) continue;
    char piece[4096];
    const ssize_t count = read(input, piece, sizeof piece);
    if (count == 0) return true;
    if (count > 0) text.append(piece, count);
  }
}

}  // namespace

ToolResult run_tool(const Tool& tool, std::vector<std::string> arguments,
                    const std::filesystem::path& folder, std::chrono::seconds time_limit) {
  int ends[2];
  if (pipe2(ends, O_CLOEXEC) != 0)
    refuse("cannot start {}: {}", tool.program, std::strerror(errno));
  arguments.insert(arguments.begin(), tool.program);
  pid_t child = 0;
  std::optional<OnStop> killing;
  auto delay = delay_stop();
  const int error = spawn(arguments, folder, ends[1], child);
  if (error == 0) killing.emplace([child] { kill(child, SIGKILL); });
  delay.unlock();
  close(ends[1]);
  std::string output;
  const bool has_ended = drain(ends[0], time_limit, output);
  close(ends[0]);
  if (error == ENOENT) refuse("{} is not on the PATH: {}", tool.program, tool.how_to_get);
  if (error != 0) refuse("cannot start {}: {}", tool.program, std::strerror(error));

  if (!has_ended) kill(child, SIGKILL);
  killing.reset();
  int status = 0;
  while (waitpid(child, &status, 0) < 0 && errno == EINTR) {
  }
  if (!has_ended) refuse("{} was stopped after {} seconds", tool.program, time_limit.count());
  return {WIFEXITED(status) && WEXITSTATUS(status) == 0, std::move(output)};
}

}  // namespace dunnock::mcu
