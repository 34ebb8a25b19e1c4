#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "shardwise/execution.hpp"
#include "shardwise/open.hpp"
#include "tools/sweep/report.hpp"

// The workload of `sweep load`. A sample is one timed load, from a page cache in a known state.

namespace shardwise {

enum class Cache { warm, cold };

/// The files that hold a local array, each once. An archive is one file.
std::vector<std::string> files_of(const Array& array);

struct LoadSample {
  /// From opening to loaded.
  double seconds = 0;
  /// Of what was loaded.
  std::string digest{};
  std::optional<std::uint64_t> bytes_from_storage{};
};

/// Throws if the cache is seen not to be as it was asked for.
LoadSample sample_load(const std::string& source, const OpenOptions& options,
                       const LoadSettings& settings, Cache cache);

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
