#include <CLI/App.hpp>
#include <CLI/Config.hpp>
#include <CLI/Formatter.hpp>
#include <cstdio>
#include <system_error>

#include "cli/commands.h"
#include "cli/signals.h"
#include "core/error.h"
#include "core/text.h"
#include "dunnock/target.h"

namespace dunnock::cli {
namespace {

constexpr const char* kDescription =
    "dunnock shrinks small neural networks, checks the result, and runs it fast.\n";

constexpr const char* kFooter = R"(Examples:
  dunnock inspect model.onnx
  dunnock quantize model.onnx --data photos/ --mean 127.5 --std 127.5 -o small.onnx
  dunnock eval small.onnx --data photos/
  dunnock run small.onnx cat.jpg

'dunnock COMMAND --help' describes a command.
Exit status: 0 done, 1 a check or budget failed, 2 the input was refused.)";

void add_flag(CLI::App& parser, const Flags::Flag& flag) {
  const auto set = [&flag](const std::string& text) {
    within(split_at(flag.names, ',').back(), [&] { flag.set(text); });
  };
  const bool is_positional = !flag.names.starts_with('-');
  CLI::Option* option = nullptr;
  if (flag.value_name.empty() && !is_positional) {
    option = parser.add_flag_callback(
        flag.names, [set] { set(""); }, flag.help);
  } else {
    const auto set_each = [set](const CLI::results_t& texts) {
      std::ranges::for_each(texts, set);
      return true;
    };
    option = parser.add_option(flag.names, CLI::callback_t(set_each), flag.help);
    if (flag.takes_all_that_follow) option->expected(1, -1)->allow_extra_args();
    if (flag.may_recur) option->take_all();
    option->option_text(flag.value_name +
                        (flag.is_required && !is_positional ? " (required)" : " "));
  }
  option->required(flag.is_required)->group(flag.group);
}

void add_command(CLI::App& program, Command& command, Flags& flags, Report& report) {
  const Help help = command.help();
  CLI::App& parser = *program.add_subcommand(help.name, help.summary);
  parser.group("Commands")->footer(help.details)->require_subcommand(0, 0);
  command.declare(flags);
  flags.start_group("Options");
  flags.add_switch("--json", "Print one JSON object and no tables", report.wants_json);
  for (const Flags::Flag& flag : flags.all()) add_flag(parser, flag);
}

Status parse_and_run(int count, char** arguments, Report& report) {
#define DUNNOCK_MAKE_COMMAND(name) name##_command(),
  const std::unique_ptr<Command> commands[] = {DUNNOCK_COMMANDS(DUNNOCK_MAKE_COMMAND)};
#undef DUNNOCK_MAKE_COMMAND

  CLI::App program(kDescription, "dunnock");
  program.set_help_flag("-h,--help", "Print this help");
  program.set_version_flag("--version", "dunnock " DUNNOCK_VERSION, "Print the version");
  program.get_formatter()->column_width(26);
  program.get_formatter()->label("SUBCOMMAND", "COMMAND");
  program.get_formatter()->label("Positionals", "Arguments");
  program.footer(kFooter)->require_subcommand(0, 1);
  std::deque<Flags> flags;
  std::vector<std::string> names;
  for (const auto& command : commands) {
    add_command(program, *command, flags.emplace_back(), report);
    names.push_back(command->help().name);
  }

  const std::string first = count > 1 ? arguments[1] : "";
  const auto chosen = std::ranges::find(names, first);
  if (chosen == names.end() && !first.starts_with('-')) {
    refuse("{}; the commands are {}.\nSee 'dunnock --help'",
           first.empty() ? "give a command" : fmt::format("there is no command '{}'", first),
           listed(names, names.size()));
  }
  try {
    program.parse(count, arguments);
  } catch (const CLI::Success& request) {
    program.exit(request);
    return Status::kDone;
  } catch (const CLI::ParseError& error) {
    refuse("{}\nSee 'dunnock {}--help'", error.what(), chosen == names.end() ? "" : first + " ");
  }
  if (chosen == names.end()) refuse("the command comes first. See 'dunnock --help'");
  const Status status = commands[chosen - names.begin()]->run(report);
  report.print();
  return status;
}

Status run_program(int count, char** arguments) {
  Report report;
  const auto fail = [&](std::string_view kind, const char* message, Status status) {
    report.clear_progress();
    std::fputs(remark(kind, message).c_str(), stderr);
    return status;
  };
  try {
    tidy_up_on_signals();
    return parse_and_run(count, arguments, report);
  } catch (const BudgetError& error) {
    return fail("error", error.what(), Status::kCheckFailed);
  } catch (const Error& error) {
    return fail("error", error.what(), Status::kRefused);
  } catch (const std::bad_alloc&) {
    return fail("error", "there is not enough memory for this input", Status::kRefused);
  } catch (const std::system_error& error) {
    // Such as a folder that cannot be listed, or a thread for which there is no memory.
    return fail("error", error.what(), Status::kRefused);
  } catch (const std::exception& error) {
    return fail("fault", error.what(), Status::kInternalError);
  }
}

}  // namespace
}  // namespace dunnock::cli

int main(int count, char** arguments) {
  return static_cast<int>(dunnock::cli::run_program(count, arguments));
}
