#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>

#include "base/text.hpp"
#include "tools/parity/parity_runs.hpp"
#include "verbs/compare/wording.hpp"

namespace shardwise {
namespace {

using wording::figure;

std::string verdict(const ParityReport& report) {
  if (report.unavailable) return "FAIL: no question could be compared.\n";
  return fmt::format("{}: {} of {} {} the same answer, and probabilities differ by at most {}.\n",
                     report.passed ? "PASS" : "FAIL", report.argmax_agree,
                     format_count(report.questions, "question"),
                     report.argmax_agree == 1 ? "has" : "have", figure(report.max_abs_dp));
}

std::string line(std::string_view label, std::string_view text) {
  return fmt::format("{:<16}{}\n", label, text);
}

std::string run_line(std::string_view label, const ParityReport::Run& run) {
  std::string text = fmt::format("{}: {}", printable(run.file), format_count(run.rows, "row"));
  if (run.backend) text += ", back end " + excerpt(*run.backend);
  if (run.device) text += ", device " + excerpt(*run.device);
  return line(label, text);
}

std::string keys_line(std::string_view label, const std::vector<RowKey>& keys,
                      std::string_view what) {
  if (keys.empty()) return {};
  return line(label,
              fmt::format("{} {}: {}", format_count(keys.size(), "row"), what, listed(keys)));
}

std::string figure_lines(const ParityReport& report) {
  const ParityOptions& options = report.options;
  std::string text = run_line("actual", report.actual) + run_line("expected", report.expected);
  if (!report.unavailable) {
    text += line("|dp|", fmt::format("max {} (limit {}), mean {}, p95 {}, over {}",
                                     figure(report.max_abs_dp), options.max_dp,
                                     figure(report.mean_abs_dp), figure(report.p95_abs_dp),
                                     format_count(report.probabilities, "option")));
    text += line("a row's total", fmt::format("max {} (limit {:g})", figure(report.max_total_dp),
                                              total_dp_factor * options.max_dp));
  }
  if (report.h_sel_max_abs) {
    const std::string limit =
        options.max_h_sel ? fmt::format("limit {}", *options.max_h_sel)
                          : fmt::format("limit {:g}% of the value + {:g}% of the state's RMS",
                                        100 * h_sel_value_share, 100 * h_sel_scale_share);
    text +=
        line("hidden states", fmt::format("max {} ({}), over {}", figure(report.h_sel_max_abs),
                                          limit, format_count(report.h_sel_questions, "question")));
  }
  text += keys_line("near ties", report.near_tie_flips,
                    fmt::format("changed answer, to one within {} of the best", options.near_tie));
  if (options.partial) {
    text += keys_line("left out", report.only_in_actual, "that only actual has");
    text += keys_line("left out", report.only_in_expected, "that only expected has");
  }
  return text;
}

std::string worst_row_lines(const ParityReport& report) {
  const auto row_line = [&](std::string_view dp, std::string_view hidden, std::string_view key) {
    return report.h_sel_max_abs ? fmt::format("  {:>10}  {:>12}  {}\n", dp, hidden, key)
                                : fmt::format("  {:>10}  {}\n", dp, key);
  };
  std::string rows;
  for (const ParityReport::Row& row : report.worst) {
    if (row.max_abs_dp == 0) break;
    rows += row_line(figure(row.max_abs_dp), figure(row.h_sel_max_abs), shown(row.key));
  }
  return rows.empty() ? rows
                      : "\nWorst rows:\n" + row_line("max |dp|", "hidden state", "key") + rows;
}

/// For a run that failed.
std::string remedy(const ParityReport& report) {
  const ParityOptions& options = report.options;
  bool possible = !report.unavailable && has_required_backend(report) &&
                  report.nonfinite_in_actual.empty() && report.nonfinite_in_expected.empty() &&
                  report.bad_hidden_states.empty();
  std::vector<std::string> flags;
  const auto widen = [&](std::string_view flag, std::optional<double> found, double limit) {
    if (!found || *found <= limit) return;
    possible &= std::isfinite(*found);
    flags.push_back(fmt::format("{} {}", flag, wording::at_least(*found)));
  };
  widen("--max-dp",
        std::max(report.max_abs_dp.value_or(0), max_dp_for_total(report.max_total_dp.value_or(0))),
        options.max_dp);
  if (!report.hidden_states_over_limit.empty()) widen("--max-h-sel", report.h_sel_max_abs, 0);
  widen("--near-tie", report.max_flip_margin, options.near_tie);
  if (!options.partial && !(report.only_in_actual.empty() && report.only_in_expected.empty())) {
    flags.emplace_back("--partial");
  }
  return possible ? fmt::format("\nIt would pass with {}\n", fmt::join(flags, " "))
                  : "\nNo limits would make it pass.\n";
}

}  // namespace

std::string to_text(const ParityReport& report) {
  std::string text = verdict(report);
  for (const std::string& failure : report.failures) text += fmt::format("  - {}\n", failure);
  text += '\n' + figure_lines(report) + worst_row_lines(report);
  return report.passed ? text : text + remedy(report);
}

}  // namespace shardwise
