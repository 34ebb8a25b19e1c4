#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "shardwise/compare.hpp"
#include "tools/sweep/cohort.hpp"

// What a sweep file says. Nothing here looks at the disk.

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

/// `settings` replace parameters of the control. An error leaves naming the file to the caller.
SweepFile parse_sweep_file(std::string bytes, const std::map<std::string, std::string>& settings);

}  // namespace shardwise::sweep
