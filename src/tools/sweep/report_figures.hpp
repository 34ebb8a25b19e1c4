#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "report/table.hpp"
#include "tools/sweep/report.hpp"

// What a report shows of each case besides its time.

namespace shardwise::sweep::wording {

/// Figures of one origin, which are never shown in a table with those of another.
struct Figures {
  /// "measured", "modelled", "published" or "params"
  std::string_view origin;
  std::string_view heading;
  std::vector<std::string> notes;
  /// The keys that any case has, as they first appear.
  std::vector<std::string> keys{};
  /// An object for each case of the cohort.
  std::vector<Json> cases{};
};
/// The measured, the modelled and the published ones, even if empty.
std::vector<Figures> figures(const Report& report);
Figures parameters(const Report& report);
/// Headings, and a row for each case that has any.
Table tabulate(const Report& report, const Figures& figures);

}  // namespace shardwise::sweep::wording
