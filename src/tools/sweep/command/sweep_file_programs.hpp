#pragma once

#include <optional>
#include <set>
#include <string>

#include "tools/sweep/cohort.hpp"

// Which files a command runs. Commands are filled in with `symbolic_paths`, and run in `folder`.

namespace shardwise::sweep {

/// A path from the file, as an absolute one.
std::string path_in(const std::string& folder, const std::string& path);

/// It lies in the output folder, so it does not exist yet.
bool is_made_by_the_sweep(std::string_view path);

/// A program on the PATH, an interpreter or a launcher finds its other parts by where it lies.
bool can_run_from_a_copy(std::string_view program);

/// The script or program that an interpreter or a launcher is told to run. Later arguments are
/// never taken for it, since they may be logs.
std::set<std::string> programs_behind(const Argv& command, const std::string& folder);

}  // namespace shardwise::sweep
