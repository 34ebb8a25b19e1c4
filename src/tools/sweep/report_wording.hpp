#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "report/table.hpp"
#include "tools/sweep/report.hpp"

// What the forms of a report have in common. Names are as the user gave them: each form escapes
// them in its own way.

namespace shardwise::sweep::wording {

/// "control", "winner", "finalist" or "candidate"
std::string_view role(const Report& report, std::size_t who);
/// The phase that the finding's estimate is from.
std::optional<std::string_view> phase(const Finding& finding);
/// Whether it ran and went wrong, which a rejected case did not.
bool has_failed(const CaseReport& one);
/// Whether something looked at the output of the control, and of each case that passed.
bool is_checked(const Report& report);
/// Whether the twin differs from the control by more than chance, over both phases.
bool twin_differs(const Report& report);

/// "0.01234", "12,345"
std::string number(double value);
/// A ratio as "-1.70%", or as "12.0x" if it is large.
std::string change(double ratio);
/// "-2.10% to +0.35%", or "-".
std::string interval(const Estimate& estimate);

/// The winner, or why there is none.
std::string headline(const Report& report);
/// Sentences that qualify it.
std::vector<std::string> remarks(const Report& report);
std::vector<std::string> warnings(const Report& report);
/// How much was measured, and how to read the table.
std::vector<std::string> method(const Report& report);

/// The control, its twin, the finalists and then the others that passed, each from the fastest.
std::vector<std::size_t> ranking(const Report& report);
const Finding& finding_of(const Report& report, std::size_t who);
std::string name_of(const Report& report, std::size_t who);
/// Headings, and a row for each of the ranking.
Table results(const Report& report);

/// "timed out", "wrong (accepted)"
std::string status(const CaseReport& one);
std::string log_folder(const Report& report, std::size_t who);
/// How to retry or accept the failures that fail the sweep. Empty if there are none.
std::string remedy(const Report& report);

}  // namespace shardwise::sweep::wording
