#include "tools/sweep/command/sweep_file_cohort.hpp"

#include <algorithm>
#include <filesystem>
#include <set>

#include "base/fail.hpp"
#include "base/os/file.hpp"
#include "base/os/path.hpp"
#include "base/os/process.hpp"
#include "base/text.hpp"
#include "base/toml.hpp"
#include "tools/sweep/command/sweep_file.hpp"
#include "tools/sweep/command/sweep_file_programs.hpp"
#include "verbs/compare/wording.hpp"

namespace shardwise::sweep {
namespace {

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
    const std::string verdict = shardwise::wording::verdict(comparison);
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
