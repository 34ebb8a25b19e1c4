#pragma once

#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "shardwise/array_set.hpp"
#include "shardwise/compare.hpp"
#include "tools/sweep/cohort.hpp"

// The workload of `sweep run`: what a sweep file says, and the cohort that follows from it.

namespace shardwise::sweep {

/// What one case runs, and how it is checked. What the file leaves out is empty.
struct Script {
  std::map<std::string, std::string> files{};
  Argv prepare{};
  Argv command{};
  Argv report{};
  Argv check{};
  std::string marker{};
  std::string output{};
  std::string expected{};
  Argv inputs{};
};

struct FileCase {
  std::string name;
  Json::Object params;
  /// With its placeholders.
  Script script;

  /// The script with its placeholders filled in.
  [[nodiscard]] Script filled(const Paths& paths) const;
};

/// For a script that is the same whatever the output folder is.
Paths symbolic_paths();

struct SweepFile {
  /// All but the cases, the paths and the settings.
  Cohort cohort{"run"};
  /// The control comes first.
  std::vector<FileCase> cases{};
  Tolerance tolerance{};
  std::optional<bool> freeze{};
};

/// It reads no file, and its errors name none. `settings` replace parameters of the control.
SweepFile parse_sweep_file(std::string bytes, const std::map<std::string, std::string>& settings);

struct FileOptions {
  /// They replace parameters of the control.
  std::map<std::string, std::string> settings{};
  /// The cohort is only to be listed, so its programs need not exist.
  bool only_list = false;
  /// Opens the arrays that a check compares.
  std::function<ArraySet(const std::string& source)> open{};
};

/// The cohort that a sweep file describes.
Cohort cohort_of_file(const std::string& path, const FileOptions& options);

}  // namespace shardwise::sweep
