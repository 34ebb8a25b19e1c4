#include <algorithm>
#include <cmath>
#include <limits>
#include <map>

#include "report/page.hpp"
#include "shardwise/parity.hpp"
#include "tools/parity/parity_runs.hpp"
#include "verbs/compare/charts.hpp"
#include "verbs/compare/wording.hpp"

namespace shardwise {
namespace {

using Kind = page::Table::Kind;
using Row = ParityReport::Row;
using page::grouped;
using wording::figure;

Markup bullets(const std::vector<std::string>& lines) {
  Markup items;
  for (const std::string& sentence : lines) items += Markup::of("<li>{}</li>", sentence);
  return items.empty() ? items : Markup::of("<ul>{}</ul>", items);
}

Markup parity_heading(const ParityReport& report) {
  const std::string sentence =
      report.unavailable ? "no question could be compared."
                         : fmt::format("{} of {} question{} compared got the same answer.",
                                       grouped(report.argmax_agree), grouped(report.questions),
                                       report.questions == 1 ? "" : "s");
  Markup top = page::verdict("shardwise parity", report.passed, sentence, bullets(report.failures));
  if (!report.warnings.empty()) top += page::section("Warnings", bullets(report.warnings));
  return top;
}

Markup runs(const ParityReport& report) {
  page::Table table({{"Run"},
                     {"File", Kind::name},
                     {"Back end"},
                     {"Device", Kind::name},
                     {"Rows", Kind::number}});
  const auto add = [&](std::string_view side, const ParityReport::Run& run) {
    const auto recorded = [](const std::optional<std::string>& text) {
      return text ? page::name(*text) : Markup("not recorded");
    };
    table.add({side, page::name(run.file), recorded(run.backend), recorded(run.device),
               grouped(run.rows)});
  };
  add("Actual", report.actual);
  add("Expected", report.expected);
  return page::section("Runs", table.markup());
}

Markup parity_figures(const ParityReport& report) {
  if (report.unavailable) return {};
  page::Table table({{"Figure"}, {"Value", Kind::number}, {"Limit", Kind::number}, {"Result"}});
  const auto add = [&](std::string_view label, const Markup& value) {
    table.add({label, value, "", ""});
  };
  const auto add_size = [&](std::string_view label, std::optional<double> value,
                            std::optional<double> limit) {
    if (!value || !limit) return add(label, figure(value));
    const bool passed = *value <= *limit;
    table.add({label, figure(value), figure(limit), page::badge(passed)}, !passed);
  };
  const auto add_count = [&](std::string_view label, std::size_t count) {
    table.add({label, grouped(count), "0", page::badge(count == 0)}, count > 0);
  };

  add_size("Largest |Δp|", report.max_abs_dp, report.options.max_dp);
  const bool is_spread = max_dp_for_total(report.max_total_dp.value_or(0)) > report.options.max_dp;
  table.add({"Largest total |Δp| of a row", figure(report.max_total_dp),
             figure(total_dp_factor * report.options.max_dp), page::badge(!is_spread)},
            is_spread);
  add("|Δp| at the 95th percentile", figure(report.p95_abs_dp));
  add("Mean |Δp|", figure(report.mean_abs_dp));
  if (report.h_sel_max_abs || !report.bad_hidden_states.empty()) {
    add_size("Largest hidden-state error", report.h_sel_max_abs, report.options.max_h_sel);
    add_count("Hidden states over their limit", report.hidden_states_over_limit.size());
    add_count("Unusable hidden states", report.bad_hidden_states.size());
  }
  add_count("Flips", report.flips.size());
  add("Flips at a near tie", grouped(report.near_tie_flips.size()));
  add_count("Non-finite in actual", report.nonfinite_in_actual.size());
  add_count("Non-finite in expected", report.nonfinite_in_expected.size());
  const std::size_t unpaired = report.only_in_actual.size() + report.only_in_expected.size();
  if (report.options.partial) {
    add("Keys in one run only", grouped(unpaired));
  } else {
    add_count("Keys in one run only", unpaired);
  }
  return page::section("Figures",
                       page::facts({{"Questions", grouped(report.questions)},
                                    {"Same answer", grouped(report.argmax_agree)},
                                    {"Probabilities", grouped(report.probabilities)},
                                    {"Hidden states", grouped(report.h_sel_questions)}}) +
                           table.markup());
}

/// How large one kind of error is, and where along the rows it lies.
template <class ErrorOf>
Markup errors(const ParityReport& report, std::string_view what, ErrorOf error_of,
              std::optional<double> limit) {
  using Limits = std::numeric_limits<double>;
  std::uint64_t equal = 0;
  std::map<int, std::uint64_t> counts;
  for (const Row& row : report.rows) {
    const std::optional<double> error = error_of(row);
    if (!error) continue;
    ++(*error == 0 ? equal
                   : counts[std::clamp(std::ilogb(*error), Limits::min_exponent - 2,
                                       Limits::max_exponent)]);
  }
  std::vector<ErrorBin> bins;
  bins.reserve(counts.size());
  for (const auto& [exponent, count] : counts) bins.push_back({exponent, count});

  const charts::Limit line{"limit", limit.value_or(0)};
  const auto point = [&](std::size_t at) -> charts::Profile::Point {
    const double error = error_of(report.rows[at]).value_or(0);
    return {error, limit && error > *limit, report.rows[at].key.text};
  };
  return page::side_by_side(
      charts::draw(charts::Histogram{.caption = fmt::format("Rows by largest {}", what),
                                     .noun = "row",
                                     .equal = equal,
                                     .bins = bins,
                                     .limit = line}) +
      charts::draw(charts::Profile{.caption = fmt::format("Largest {} along the rows", what),
                                   .noun = "row",
                                   .count = report.rows.size(),
                                   .point = point,
                                   .limit = line}));
}

Markup errors(const ParityReport& report) {
  if (report.rows.empty()) return {};
  const auto dp = [](const Row& row) { return std::optional(row.max_abs_dp); };
  const auto hidden = [](const Row& row) { return row.h_sel_max_abs; };
  return page::section("Errors",
                       errors(report, "|Δp|", dp, report.options.max_dp) +
                           errors(report, "hidden-state error", hidden, report.options.max_h_sel));
}

Markup worst_rows_section(const ParityReport& report) {
  if (report.worst.empty()) return {};
  page::Table table({{"Key", Kind::name},
                     {"Largest |Δp|", Kind::number},
                     {"Hidden-state error", Kind::number},
                     {"Answer"}});
  for (const Row& row : report.worst) {
    const auto among = [&](const std::vector<RowKey>& keys) {
      return std::ranges::find(keys, row.key) != keys.end();
    };
    const bool flipped = among(report.flips);
    const std::string_view answer = flipped                        ? "flipped"
                                    : among(report.near_tie_flips) ? "flipped at a near tie"
                                                                   : "same";
    table.add({page::name(row.key.text), figure(row.max_abs_dp), figure(row.h_sel_max_abs), answer},
              flipped || row.is_h_sel_over_limit ||
                  std::max(row.max_abs_dp, max_dp_for_total(row.total_dp)) > report.options.max_dp);
  }
  return page::section("Worst rows", table.markup());
}

Markup key_lists(const ParityReport& report) {
  const auto list = [](std::string_view title, std::string_view meaning,
                       const std::vector<RowKey>& keys) {
    return page::name_list(title, meaning, keys.size(),
                           [&](std::size_t at) -> std::string_view { return keys[at].text; });
  };
  const std::string_view unpaired = report.options.partial ? "Left out of this partial comparison."
                                                           : "A key in one run only fails it.";
  const std::string_view nonfinite = "These rows are left out of the figures, and fail the run.";
  return list("Flips", "The answer changed, which fails the run.", report.flips) +
         list("Non-finite in actual", nonfinite, report.nonfinite_in_actual) +
         list("Non-finite in expected", nonfinite, report.nonfinite_in_expected) +
         list("Unusable hidden states",
              "The state is missing, not finite or of another shape, which fails the run.",
              report.bad_hidden_states) +
         list("Hidden states over their limit",
              "The state differs by too much, which fails the run.",
              report.hidden_states_over_limit) +
         list("Only in actual", unpaired, report.only_in_actual) +
         list("Only in expected", unpaired, report.only_in_expected) +
         list("Flips at a near tie",
              fmt::format("The new answer is within {} of the expected best, so these do not fail.",
                          figure(report.options.near_tie)),
              report.near_tie_flips);
}

}  // namespace

std::string to_html(const ParityReport& report) {
  return page::document(
      fmt::format("{}: {} against {}", report.passed ? "PASS" : "FAIL",
                  page::shortened(report.actual.file), page::shortened(report.expected.file)),
      parity_heading(report) + runs(report) + parity_figures(report) + errors(report) +
          worst_rows_section(report) + key_lists(report));
}

}  // namespace shardwise
