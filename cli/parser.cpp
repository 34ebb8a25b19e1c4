#include <CLI/CLI.hpp>

#include "base/fail.hpp"
#include "command.hpp"
#include "shardwise/version.hpp"

namespace shardwise::cli {
namespace {

constexpr const char* general_footer =
    R"(A SOURCE is an .npy file, a folder of shards, a quoted glob, FILE.npz:KEY,
FILE.safetensors:KEY, a corpus shard, or a range such as 'x_{00..15}.npy'. It may
be at an http(s)://, hf:// or s3:// address. `shardwise COMMAND --help` shows a
command's flags.

Exit status: 0 done, and every check held; 1 a check failed; 2 bad usage, bad
input or an I/O error; 3 the named back end is unavailable.

Example:
  shardwise demo)";

void add_parameter(CLI::App& app, const Parameter& parameter, Arguments& arguments) {
  const auto store = [&arguments, name = parameter.name](const std::vector<std::string>& values) {
    arguments.set(name, values);
  };
  if (parameter.kind == Kind::flag) {
    app.add_flag_callback(
        parameter.name, [store] { store({""}); }, parameter.help);
    return;
  }
  // CLI11's own conversion would split a value such as "[a,b]".
  CLI::Option* option =
      app.add_option(parameter.name, CLI::callback_t([store](const CLI::results_t& values) {
                       store(values);
                       return true;
                     }),
                     parameter.help);
  option->type_name(parameter.placeholder)->required(parameter.kind == Kind::positional);
  if (parameter.kind == Kind::option) option->multi_option_policy(CLI::MultiOptionPolicy::TakeLast);
  if (parameter.kind == Kind::repeated)
    option->multi_option_policy(CLI::MultiOptionPolicy::TakeAll);
  if (parameter.kind == Kind::pair) option->type_size(2);
}

/// These may stand before the command or after it.
void add_common_parameters(CLI::App& app, Arguments& arguments) {
  add_parameter(
      app, {Kind::option, "--backend", "cpu (the default), cuda, rocm, xpu or opencl", "B[:I]"},
      arguments);
  add_parameter(app, {Kind::flag, "--mpi", "Spread the work over the launcher's ranks"}, arguments);
  add_parameter(app, {Kind::flag, "--json", "Print one JSON object instead of text"}, arguments);
  add_parameter(app,
                {Kind::option, "--threads", "Threads to use (default: every CPU allowed)", "N"},
                arguments);
}

/// The first word of a command of two, whose help lists the second words.
CLI::App& group_for(CLI::App& app, const Command& command, Arguments& arguments) {
  const std::string name = command.name.substr(0, command.name.find(' '));
  const std::string word = command.name.substr(name.size() + 1);
  const auto found = app.get_subcommands([&](CLI::App* sub) { return sub->get_name() == name; });
  if (!found.empty() && command.is_hidden) return *found.front();
  if (!found.empty())
    return *found.front()->description(found.front()->get_description() + ", " + word);
  CLI::App* group = app.add_subcommand(name, "Has the commands " + word)->group("Commands");
  group->require_subcommand(1)->footer("Example:\n  " + command.examples.front());
  add_common_parameters(*group, arguments);
  return *group;
}

}  // namespace

std::variant<Invocation, std::string> parse(std::span<const Command> commands, int argc,
                                            const char* const* argv) {
  CLI::App app("shardwise builds, loads and checks large arrays that live in shards.\n",
               "shardwise");
  app.footer(general_footer);
  app.set_version_flag("--version", fmt::format("shardwise {}", version()));
  app.require_subcommand(0, 1);
  app.get_formatter()->label("SUBCOMMAND", "COMMAND");
  app.get_formatter()->column_width(26);
  Arguments arguments;
  add_common_parameters(app, arguments);

  const Command* chosen = nullptr;
  for (const Command& command : commands) {
    const std::size_t space = command.name.find(' ');
    CLI::App& parent = space == std::string::npos ? app : group_for(app, command, arguments);
    CLI::App* sub = parent.add_subcommand(command.name.substr(space + 1), command.summary)
                        ->group(command.is_hidden ? "" : "Commands");
    for (const Parameter& parameter : command.parameters) add_parameter(*sub, parameter, arguments);
    add_common_parameters(*sub, arguments);
    std::string footer = command.examples.size() == 1 ? "Example:" : "Examples:";
    for (const std::string& example : command.examples) footer.append("\n  ").append(example);
    sub->footer(footer);
    sub->preparse_callback([&chosen, &command](std::size_t /*left*/) { chosen = &command; });
  }

  try {
    app.parse(argc, argv);
  } catch (const CLI::CallForHelp&) {
    return app.help();
  } catch (const CLI::CallForVersion& request) {
    return fmt::format("{}\n", request.what());
  } catch (const CLI::ParseError& error) {
    const std::string cause = error.what();
    if (cause.find("not expected") != std::string::npos && cause.ends_with(".npy")) {
      fail("{}\nTo read several files as one array, name their folder or put the glob in quotes.",
           cause);
    }
    fail("{}\nSee `shardwise {}--help`.", cause, chosen != nullptr ? chosen->name + " " : "");
  }
  if (chosen != nullptr) return Invocation{chosen, std::move(arguments)};
  if (arguments.has("--json")) fail("no command was given.\nSee `shardwise --help`.");
  return app.help();
}

}  // namespace shardwise::cli
