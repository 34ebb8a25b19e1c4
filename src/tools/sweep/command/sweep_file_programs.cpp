#include "tools/sweep/command/sweep_file_programs.hpp"

#include <unistd.h>

#include <algorithm>
#include <array>
#include <span>
#include <utility>

#include "base/os/file.hpp"
#include "base/os/path.hpp"
#include "base/os/process.hpp"
#include "base/text.hpp"
#include "shardwise/error.hpp"
#include "tools/sweep/command/sweep_file.hpp"

namespace shardwise::sweep {
namespace {

struct Interpreter {
  std::string_view name;
  /// The options after which the code is an argument or a module, and no script follows.
  std::string_view code_options;
};

constexpr auto interpreters = std::to_array<Interpreter>({{"python", "cm"},
                                                          {"pypy", "cm"},
                                                          {"sh", "c"},
                                                          {"bash", "c"},
                                                          {"dash", "c"},
                                                          {"zsh", "c"},
                                                          {"ksh", "c"},
                                                          {"perl", "eE"},
                                                          {"ruby", "e"},
                                                          {"node", "ep"},
                                                          {"julia", "eE"},
                                                          {"lua", "e"},
                                                          {"Rscript", "e"},
                                                          {"java", "m"},
                                                          {"torchrun", "m"}});
constexpr auto launchers =
    std::to_array<std::string_view>({"env", "mpirun", "mpiexec", "srun", "taskset", "numactl",
                                     "nice", "chrt", "time", "timeout", "stdbuf", "perf", "uv"});

/// Without its folder and its version: "python" for ".venv/bin/python3.11".
std::string_view family_of(std::string_view program) {
  const std::string_view name = os::file_name(program);
  return name.substr(0, name.find_last_not_of("0123456789.") + 1);
}

const Interpreter* interpreter_of(std::string_view program) {
  const auto* found = std::ranges::find(interpreters, family_of(program), &Interpreter::name);
  return found == interpreters.end() ? nullptr : found;
}

bool is_launcher(std::string_view program) {
  return std::ranges::count(launchers, family_of(program)) > 0;
}

bool is_file(const std::string& path) {
  const auto found = os::status(path);
  return found && found->type == os::FileType::regular;
}

std::optional<std::string> on_the_path(const std::string& word) {
  if (word.empty() || word.find('/') != std::string::npos) return std::nullopt;
  try {
    return os::find_program(word, "");
  } catch (const Error&) {
    return std::nullopt;
  }
}

std::optional<std::string> interpreted(const Interpreter& interpreter,
                                       std::span<const std::string> arguments,
                                       const std::string& folder) {
  bool may_be_a_value = false;
  for (const std::string& word : arguments) {
    if (word.starts_with('-')) {
      // "-c", or "-ec" with other options before it.
      const bool is_short = word.size() <= 4 && !word.starts_with("--") && word != "-jar";
      if (word == "--eval" ||
          (is_short && interpreter.code_options.find(word.back()) != std::string_view::npos)) {
        break;
      }
      may_be_a_value = true;
    } else if (std::string path = path_in(folder, word); is_file(path)) {
      return path;
    } else if (is_made_by_the_sweep(word) || !std::exchange(may_be_a_value, false)) {
      break;
    }
  }
  return std::nullopt;
}

}  // namespace

std::string path_in(const std::string& folder, const std::string& path) {
  return path.starts_with('/') ? path
                               : os::join(folder, path.substr(path.starts_with("./") ? 2 : 0));
}

bool is_made_by_the_sweep(std::string_view path) {
  const Paths paths = symbolic_paths();
  return path.starts_with(paths.own) || path.starts_with(paths.shared);
}

bool can_run_from_a_copy(std::string_view program) {
  return program.find('/') != std::string_view::npos && interpreter_of(program) == nullptr &&
         !is_launcher(program);
}

std::set<std::string> programs_behind(const Argv& command, const std::string& folder) {
  std::set<std::string> found;
  for (std::size_t at = 0; at < command.size(); ++at) {
    const std::string& word = command[at];
    // A launcher's own words may be programs by chance, as in `perf stat`. Pinning those is
    // harmless.
    if (const auto program = at > 0 ? on_the_path(word) : std::nullopt) found.insert(*program);
    if (const Interpreter* interpreter = interpreter_of(word)) {
      const auto script = interpreted(*interpreter, std::span(command).subspan(at + 1), folder);
      if (script) found.insert(*script);
      break;
    }
    if (is_launcher(word)) continue;
    if (at == 0) break;
    // A launcher's own options may name files too, but not executable ones.
    std::string path = path_in(folder, word);
    if (is_file(path) && (::access(path.c_str(), X_OK) == 0 || has_extension(path, ".py"))) {
      found.insert(std::move(path));
      break;
    }
  }
  return found;
}

}  // namespace shardwise::sweep
