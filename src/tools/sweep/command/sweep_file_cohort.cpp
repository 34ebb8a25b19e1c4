#include <unistd.h>

#include <algorithm>
#include <array>
#include <filesystem>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <utility>

#include "base/fail.hpp"
#include "base/os/file.hpp"
#include "base/os/path.hpp"
#include "base/os/process.hpp"
#include "base/text.hpp"
#include "base/toml.hpp"
#include "shardwise/error.hpp"
#include "tools/sweep/cohort.hpp"
#include "tools/sweep/command/sweep_file.hpp"
#include "verbs/compare/report.hpp"

namespace shardwise::sweep {
namespace {

// To find which files a command runs, it is filled in with `symbolic_paths`. It runs in `folder`.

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

/// A path from the file, as an absolute one.
std::string path_in(const std::string& folder, const std::string& path) {
  return path.starts_with('/') ? path
                               : os::join(folder, path.substr(path.starts_with("./") ? 2 : 0));
}

/// It lies in the output folder, so it does not exist yet.
bool is_made_by_the_sweep(std::string_view path) {
  const Paths paths = symbolic_paths();
  return path.starts_with(paths.own) || path.starts_with(paths.shared);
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

/// A program on the PATH, an interpreter or a launcher finds its other parts by where it lies.
bool can_run_from_a_copy(std::string_view program) {
  return program.find('/') != std::string_view::npos && interpreter_of(program) == nullptr &&
         !is_launcher(program);
}

/// The script or program that an interpreter or a launcher is told to run. Later arguments are
/// never taken for it, since they may be logs.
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

/// What the steps of all cases have in common.
struct Context {
  std::string folder;
  /// The original of the frozen copy, if there is one.
  std::optional<std::string> frozen;
  Tolerance tolerance;
  std::function<ArraySet(const std::string&)> open;
};

/// One path however the file was named, since the manifest records inputs by theirs.
std::string folder_of(const std::string& path) {
  std::error_code error;
  const std::string folder = std::filesystem::canonical(os::parent(path), error);
  return error ? os::absolute(os::parent(path)) : folder;
}

/// A source without its ":KEY".
std::string file_of(const std::string& source) {
  for (const std::string_view mark : {".npz:", ".safetensors:"}) {
    const std::size_t at = source.find(mark);
    if (at != std::string::npos) return source.substr(0, at + mark.size() - 1);
  }
  return source;
}

std::optional<std::string> difference(const Context& context, const std::string& output,
                                      const std::string& expected) {
  // It throws: a reference that cannot be read is not the case's fault.
  const ArraySet reference = context.open(expected);
  if (!os::status(file_of(output))) return fmt::format("it did not write {}", printable(output));
  try {
    const Comparison comparison =
        compare(context.open(output), reference, {.tolerance = context.tolerance});
    if (comparison.passed) return std::nullopt;
    const std::string verdict = verdict_of(comparison);
    return "in its output, " + verdict.substr(0, verdict.size() - 1);
  } catch (const Error& error) {
    if (!error.object().starts_with(file_of(output))) throw;
    return error.what();
  }
}

Steps steps_of(const Context& context, const Script& script, const Paths& paths) {
  const auto from_the_copy = [&](Argv words) {
    if (context.frozen && !words.empty() && words.front().find('/') != std::string::npos &&
        os::is_same_file(path_in(context.folder, words.front()), *context.frozen)) {
      words.front() = paths.executable;
    }
    return words;
  };
  Steps steps{.files = {script.files.begin(), script.files.end()},
              .prepare = from_the_copy(script.prepare),
              .measure = script.command,
              .report = from_the_copy(script.report),
              .check = from_the_copy(script.check)};
  if (context.frozen) steps.measure.front() = paths.executable;
  if (script.marker.empty() && script.output.empty()) return steps;

  std::string expected = script.expected;
  std::string output;
  if (!script.output.empty()) {
    output = path_in(context.folder, script.output);
    steps.outputs = {file_of(output)};
    if (expected.find("://") == std::string::npos) expected = path_in(context.folder, expected);
  }
  steps.inspect = [context, expected, marker = script.marker,
                   output](const std::string& printed) -> std::optional<std::string> {
    if (printed.find(marker) == std::string::npos) return "it did not print " + excerpt(marker);
    return output.empty() ? std::nullopt : difference(context, output, expected);
  };
  return steps;
}

Json identity_of(const Script& script) {
  Json::Object members{{"command", script.command}};
  for (const auto& [key, words] : {std::pair{"prepare", &script.prepare},
                                   {"report", &script.report},
                                   {"check", &script.check}}) {
    if (!words->empty()) members.emplace_back(key, *words);
  }
  for (const auto& [key, text] : {std::pair{"marker", &script.marker},
                                  {"output", &script.output},
                                  {"expected", &script.expected}}) {
    if (!text->empty()) members.emplace_back(key, *text);
  }
  if (!script.files.empty()) {
    members.emplace_back("files", Json::Object(script.files.begin(), script.files.end()));
  }
  return members;
}

/// Sets the executable, whether it is frozen, and the inputs.
void find_files(const std::vector<Script>& scripts, std::optional<bool> freeze, Cohort& cohort) {
  std::set<std::string> pinned;
  bool is_one_program = true;
  for (const Script& script : scripts) {
    // A program that the preparation builds is known by what builds it.
    const bool is_built = is_made_by_the_sweep(script.command.front());
    const Argv& command = is_built ? script.prepare : script.command;
    if (command.empty() || is_made_by_the_sweep(command.front())) {
      fail("its program is in the output folder, so 'prepare' must run one that builds it.");
    }
    const std::string& word = command.front();
    const std::string program = os::find_program(
        word.find('/') == std::string::npos ? word : path_in(cohort.folder, word), cohort.folder);
    if (cohort.executable.empty()) cohort.executable = program;
    if (program != cohort.executable) pinned.insert(program);
    is_one_program = is_one_program && !is_built && program == cohort.executable;
    pinned.merge(programs_behind(command, cohort.folder));
    for (const std::string& input : script.inputs) {
      if (is_made_by_the_sweep(input)) fail("'inputs' cannot name a file in the output folder.");
      pinned.insert(path_in(cohort.folder, input));
    }
  }
  if (freeze == true && !is_one_program) {
    fail("'freeze' needs all cases to run one program, which exists beforehand.");
  }
  cohort.freeze =
      freeze.value_or(is_one_program && can_run_from_a_copy(scripts.front().command.front()));
  cohort.inputs.assign(pinned.begin(), pinned.end());
}

/// The output is removed before each sample.
void require_output_is_spare(const Script& script, const Cohort& cohort) {
  if (script.output.empty()) return;
  const std::string output = file_of(path_in(cohort.folder, script.output));
  const auto is_output = [&](const std::string& path) {
    return path == output || os::is_same_file(path, output);
  };
  const std::string expected = path_in(cohort.folder, script.expected);
  if (is_output(file_of(expected)) || is_output(cohort.executable) ||
      std::ranges::any_of(cohort.inputs, is_output)) {
    fail("'check.output' is removed before each sample, so it cannot be {}, which is needed.",
         excerpt(script.output));
  }
}

Cohort cohort_of(const SweepFile& file, std::string folder, const FileOptions& options) {
  Cohort cohort = file.cohort;
  cohort.folder = std::move(folder);
  cohort.reuses_files = true;
  std::vector<Script> scripts;
  Json::Object identities;
  for (const FileCase& one : file.cases) {
    identities.emplace_back(one.name,
                            identity_of(scripts.emplace_back(one.filled(symbolic_paths()))));
  }
  if (!options.only_list) {
    find_files(scripts, file.freeze, cohort);
    for (const Script& script : scripts) require_output_is_spare(script, cohort);
  }
  cohort.settings = {{"steps", std::move(identities)},
                     {"rtol", file.tolerance.rtol},
                     {"atol", file.tolerance.atol},
                     {"rejected_status", cohort.rejected_status},
                     {"wrong_status", cohort.wrong_status},
                     {"counters", cohort.counters},
                     {"freeze", cohort.freeze}};

  const Context context{cohort.folder,
                        cohort.freeze ? std::optional(cohort.executable) : std::nullopt,
                        file.tolerance, options.open};
  for (const FileCase& one : file.cases) {
    cohort.cases.push_back(
        {.name = one.name, .params = one.params, .steps = [context, one](const Paths& paths) {
           return steps_of(context, one.filled(paths), paths);
         }});
  }
  return cohort;
}

}  // namespace

Cohort cohort_of_file(const std::string& path, const FileOptions& options) {
  auto bytes = read_toml_file(path);
  if (!bytes) fail_on(ErrorKind::not_found, path, "does not exist.");
  return within(path, "is not a valid sweep file", [&] {
    return cohort_of(parse_sweep_file(std::move(*bytes), options.settings), folder_of(path),
                     options);
  });
}

}  // namespace shardwise::sweep
