#pragma once

#include <map>
#include <string>
#include <vector>

#include "tools/sweep/campaign.hpp"
#include "tools/sweep/cohort.hpp"

namespace shardwise::sweep {

struct CaseReport {
  Status status = Status::not_run;
  /// Why it did not pass.
  std::string detail{};
  /// A failure that the user has accepted no longer fails the sweep.
  bool is_accepted = false;
  /// Whether anything looked at its output.
  bool is_checked = false;
  std::map<std::string, double> counters{};
  /// Within the output folder. It has the logs.
  std::string folder{};
};

struct Report {
  Cohort cohort;
  /// The output folder, as the user named it.
  std::string output;
  /// One for each of the cohort's cases, like those of the conclusion.
  std::vector<CaseReport> cases;
  Conclusion conclusion;
  /// No case is wrong, crashed or timed out without having been accepted, and the control ran.
  bool passed = false;
  std::uint64_t samples = 0;
  /// More files that the workload wrote, by their JSON key.
  std::map<std::string, std::string> files{};
};

std::string to_text(const Report& report);
std::string to_json(const Report& report);
std::string to_csv(const Report& report);
std::string to_html(const Report& report);

}  // namespace shardwise::sweep
