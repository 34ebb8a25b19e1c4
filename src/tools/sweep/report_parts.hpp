#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "report/markup.hpp"
#include "tools/sweep/report.hpp"

// What the document, its chart, the JSON and the CSV have in common.

namespace shardwise::sweep {

/// The winner, or why there is none.
std::string headline(const Report& report);
/// Whether something looked at the output of the control, and of each case that passed.
bool is_checked(const Report& report);
/// Whether the twin differs from the control by more than chance, over both phases.
bool twin_differs(const Report& report);

/// The control, its twin, the finalists and then the others that passed, each from the fastest.
std::vector<std::size_t> ranking(const Report& report);
const Finding& finding_of(const Report& report, std::size_t who);
std::string name_of(const Report& report, std::size_t who);

/// A ratio as "-1.70%", or as "12.0x" if it is large.
std::string format_change(double ratio);
/// "-2.10% to +0.35%", or "-".
std::string format_interval(const Estimate& estimate);

/// The cases' figures besides their times. Those of different origins never share a table.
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
std::vector<Figures> other_figures(const Report& report);
Figures parameters(const Report& report);

/// Each case's ratio to the control with its interval, in both phases. Nothing if there is none.
Markup interval_chart(const Report& report);
Markup interval_chart_style();

}  // namespace shardwise::sweep
