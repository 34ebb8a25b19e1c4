#pragma once

#include <functional>
#include <string>
#include <vector>

#include "shardwise/execution.hpp"
#include "tools/sweep/report.hpp"

namespace shardwise::sweep {

struct RunOptions {
  std::string output;
  /// How many preparations run at a time. 0 means one for each CPU.
  unsigned jobs = 0;
  /// In seconds, for each process. Waiting for the device does not count.
  double timeout = 1800;
  /// Measure only these, beside the control.
  std::vector<std::string> only{};
  /// Run again the cases that were wrong, crashed or timed out.
  bool retry = false;
  /// Failures that are no longer to fail the sweep.
  std::vector<std::string> accept{};
  /// Replace what is in the way: another cohort, or files that the sweep did not write.
  bool overwrite = false;
  std::function<void(const Progress&)> on_progress{};
  /// Before the report's files are written, while the folder is still held.
  std::function<void(Report&)> on_conclusion{};
};

/// Throws if the cohort could not be run, or if `names` has one that it lacks. Gives their
/// positions. A name may be given with its secrets, or as reports show it.
std::vector<std::size_t> find_cases(const Cohort& cohort, const std::vector<std::string>& names);

/// Begins the sweep or resumes it, and writes its reports into the output folder.
Report run_sweep(const Cohort& cohort, const RunOptions& options);

}  // namespace shardwise::sweep
