#pragma once

#include <map>
#include <string>
#include <vector>

#include "shardwise/open.hpp"
#include "tools/sweep/report.hpp"

// The workload of `sweep load`.

namespace shardwise {

struct LoadSweep {
  std::string source;
  /// Its threads, if it names any, are the control's.
  OpenOptions open;
  /// The flags by which a sample opens the source in the same way.
  sweep::Argv open_flags;
  /// What --set gives: a setting for the control, a list after "try.", or "cache".
  std::map<std::string, std::string> set;
};

/// The control, and cases that each differ from it in one setting.
sweep::Cohort load_cohort(const LoadSweep& request);

/// Writes the winner's settings, or else the control's, and names the file in the report.
void write_chosen_settings(sweep::Report& report);

}  // namespace shardwise
