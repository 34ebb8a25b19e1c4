#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <limits>
#include <map>

#include "base/text.hpp"
#include "device/device_json.hpp"
#include "report/document.hpp"
#include "tools/parity/parity_runs.hpp"
#include "verbs/compare/charts.hpp"

namespace shardwise {
namespace {

using doc::figure;
using doc::page_only;
using Kind = doc::Table::Kind;

std::string verdict(const ParityReport& report) {
  if (report.unavailable) return "no question could be compared.";
  return fmt::format("{} of {} {} the same answer, and probabilities differ by at most {}.",
                     report.argmax_agree, format_count(report.questions, "question"),
                     report.argmax_agree == 1 ? "has" : "have", figure(report.max_abs_dp));
}

doc::Phrase run_text(const ParityReport::Run& run) {
  const auto recorded = [](std::string_view what, const std::optional<std::string>& text) {
    return text ? fmt::format(", {} ", what) + doc::Phrase(excerpt(*text), doc::name(*text).markup)
                : page_only(fmt::format(", {} not recorded", what));
  };
  return doc::name(run.file) + ": " + format_count(run.rows, "row") +
         recorded("back end", run.backend) + recorded("device", run.device);
}

doc::Table figures_table(const ParityReport& report) {
  const ParityOptions& options = report.options;
  doc::Table table{
      {{page_only("Figure")}, {page_only("Value"), Kind::prose}, {page_only("Result")}}};
  const auto add = [&](std::string_view label, const doc::Phrase& value,
                       std::optional<bool> passed = {}) {
    table.rows.push_back(
        {{label, value, passed ? page_only(doc::badge(*passed)) : ""}, passed == false});
  };
  const auto add_keys = [&](std::string_view label, const std::vector<RowKey>& keys,
                            std::string_view what) {
    if (keys.empty()) return;
    add(label, fmt::format("{} {}: {}", format_count(keys.size(), "row"), what, listed(keys)));
  };
  // The terminal has no need of these, since the failures above name every count that is not 0.
  const auto add_check = [&](std::string_view label, std::size_t count) {
    add(label, format_count(count, "row"), count == 0);
    table.rows.back().page_only = true;
  };

  add("actual", run_text(report.actual));
  add("expected", run_text(report.expected));
  if (!report.unavailable) {
    add("|dp|",
        fmt::format("max {} (limit {}), mean {}, p95 {}, over {}", figure(report.max_abs_dp),
                    options.max_dp, figure(report.mean_abs_dp), figure(report.p95_abs_dp),
                    format_count(report.probabilities, "option")),
        report.max_abs_dp <= options.max_dp);
    add("a row's total",
        fmt::format("max {} (limit {:g})", figure(report.max_total_dp),
                    total_dp_factor * options.max_dp),
        max_dp_for_total(report.max_total_dp.value_or(0)) <= options.max_dp);
  }
  if (report.h_sel_max_abs) {
    const std::string limit =
        options.max_h_sel ? fmt::format("limit {}", *options.max_h_sel)
                          : fmt::format("limit {:g}% of the value + {:g}% of the state's RMS",
                                        100 * h_sel_value_share, 100 * h_sel_scale_share);
    add("hidden states",
        fmt::format("max {} ({}), over {}", figure(report.h_sel_max_abs), limit,
                    format_count(report.h_sel_questions, "question")),
        report.hidden_states_over_limit.empty());
  }
  if (report.h_sel_max_abs || !report.bad_hidden_states.empty()) {
    add_check("hidden states over their limit", report.hidden_states_over_limit.size());
    add_check("unusable hidden states", report.bad_hidden_states.size());
  }
  if (!report.unavailable) add_check("flips", report.flips.size());
  add_keys("near ties", report.near_tie_flips,
           fmt::format("changed answer, to one within {} of the best", options.near_tie));
  add_check("non-finite in actual", report.nonfinite_in_actual.size());
  add_check("non-finite in expected", report.nonfinite_in_expected.size());
  if (options.partial) {
    add_keys("left out", report.only_in_actual, "that only actual has");
    add_keys("left out", report.only_in_expected, "that only expected has");
  } else {
    add_check("in one run only", report.only_in_actual.size() + report.only_in_expected.size());
  }
  return table;
}

/// How large one kind of error is, and where along the rows it lies.
Markup error_charts(const ParityReport& report, std::string_view what,
                    const std::function<std::optional<double>(const ParityReport::Row&)>& error_of,
                    std::optional<double> limit) {
  using Limits = std::numeric_limits<double>;
  std::uint64_t equal = 0;
  std::map<int, std::uint64_t> counts;
  for (const ParityReport::Row& row : report.rows) {
    const std::optional<double> error = error_of(row);
    if (!error) continue;
    ++(*error == 0 ? equal
                   : counts[std::clamp(std::ilogb(*error), Limits::min_exponent - 2,
                                       Limits::max_exponent)]);
  }
  std::vector<ErrorBin> bins;
  bins.reserve(counts.size());
  for (const auto& [exponent, count] : counts) bins.push_back({exponent, count});

  const chart::Limit line{"limit", limit.value_or(0)};
  const auto point = [&](std::size_t at) -> chart::Profile::Point {
    const double error = error_of(report.rows[at]).value_or(0);
    // Only hidden states go without one limit for all: each has its own.
    return {error, limit ? error > *limit : report.rows[at].is_h_sel_over_limit,
            report.rows[at].key.text};
  };
  return chart::draw(chart::Histogram{.caption = fmt::format("Rows by largest {}", what),
                                      .noun = "row",
                                      .equal = equal,
                                      .bins = bins,
                                      .limit = line}) +
         chart::draw(chart::Profile{.caption = fmt::format("Largest {} along the rows", what),
                                    .noun = "row",
                                    .count = report.rows.size(),
                                    .point = point,
                                    .limit = line});
}

doc::Table worst_rows_table(const ParityReport& report) {
  // The key is last, since it may be the whole text of a question.
  doc::Table table{{{"Max |dp|", Kind::number},
                    {"Hidden state", Kind::number},
                    {"Answer"},
                    {"Key", Kind::name}}};
  for (const ParityReport::Row& row : report.worst) {
    const auto among = [&](const std::vector<RowKey>& keys) {
      return std::ranges::find(keys, row.key) != keys.end();
    };
    const bool flipped = among(report.flips);
    const std::string_view answer = flipped                        ? "flipped"
                                    : among(report.near_tie_flips) ? "flipped at a near tie"
                                                                   : "same";
    const double dp = std::max(row.max_abs_dp, max_dp_for_total(row.total_dp));
    table.rows.push_back(
        {.cells = {figure(row.max_abs_dp), report.h_sel_max_abs ? figure(row.h_sel_max_abs) : "",
                   answer, doc::Phrase(shown(row.key), doc::name(row.key.text).markup)},
         .failed = flipped || row.is_h_sel_over_limit || dp > report.options.max_dp,
         .page_only = row.max_abs_dp == 0});
  }
  return table;
}

std::vector<doc::Block> key_lists(const ParityReport& report) {
  const auto list = [](std::string_view label, std::string meaning,
                       const std::vector<RowKey>& keys) {
    return doc::Names{label, std::move(meaning), keys.size(),
                      [&keys](std::size_t at) -> std::string_view { return keys[at].text; }};
  };
  const std::string unpaired = report.options.partial ? "Left out of this partial comparison."
                                                      : "A key in one run only fails it.";
  const std::string nonfinite = "These rows are left out of the figures, and fail the run.";
  return {
      list("Flips", "The answer changed, which fails the run.", report.flips),
      list("Non-finite in actual", nonfinite, report.nonfinite_in_actual),
      list("Non-finite in expected", nonfinite, report.nonfinite_in_expected),
      list("Unusable hidden states",
           "The state is missing, not finite or of another shape, which fails the run.",
           report.bad_hidden_states),
      list("Hidden states over their limit", "The state differs by too much, which fails the run.",
           report.hidden_states_over_limit),
      list("Only in actual", unpaired, report.only_in_actual),
      list("Only in expected", unpaired, report.only_in_expected),
      list("Flips at a near tie",
           fmt::format("The new answer is within {} of the expected best, so these do not fail.",
                       figure(report.options.near_tie)),
           report.near_tie_flips)};
}

/// The flags with which a failed run would pass.
std::string remedy(const ParityReport& report) {
  if (report.passed) return {};
  const ParityOptions& options = report.options;
  bool possible = !report.unavailable && has_required_backend(report) &&
                  report.nonfinite_in_actual.empty() && report.nonfinite_in_expected.empty() &&
                  report.bad_hidden_states.empty();
  std::vector<std::string> flags;
  const auto widen = [&](std::string_view flag, std::optional<double> found, double limit) {
    if (!found || *found <= limit) return;
    possible &= std::isfinite(*found);
    flags.push_back(fmt::format("{} {}", flag, doc::rounded_up(*found)));
  };
  widen("--max-dp",
        std::max(report.max_abs_dp.value_or(0), max_dp_for_total(report.max_total_dp.value_or(0))),
        options.max_dp);
  if (!report.hidden_states_over_limit.empty()) widen("--max-h-sel", report.h_sel_max_abs, 0);
  widen("--near-tie", report.max_flip_margin, options.near_tie);
  if (!options.partial && !(report.only_in_actual.empty() && report.only_in_expected.empty())) {
    flags.emplace_back("--partial");
  }
  return possible ? fmt::format("It would pass with {}", fmt::join(flags, " "))
                  : "No limits would make it pass.";
}

doc::Document document_of(const ParityReport& report) {
  const auto dp_charts = [&report] {
    return error_charts(report, "|dp|", &ParityReport::Row::max_abs_dp, report.options.max_dp);
  };
  const auto hidden_state_charts = [&report] {
    return error_charts(report, "hidden-state error", &ParityReport::Row::h_sel_max_abs,
                        report.options.max_h_sel);
  };
  return {.command = "shardwise parity",
          .title =
              fmt::format("{}: {} against {}", report.passed ? "PASS" : "FAIL",
                          doc::shortened(report.actual.file), doc::shortened(report.expected.file)),
          .passed = report.passed,
          .headline = doc::verdict(report.passed, verdict(report)),
          .summary = {doc::Bullets{report.failures}},
          .sections = {
              // The fronts print the warnings themselves, apart from the report.
              {.heading = "Warnings", .blocks = {doc::Bullets{report.warnings}}, .page_only = true},
              {page_only("Figures"), {figures_table(report)}},
              {"Errors", {doc::Charts{dp_charts}, doc::Charts{hidden_state_charts}}},
              {"Worst rows", {worst_rows_table(report)}},
              {.blocks = {doc::Paragraph{remedy(report)}}},
              {.blocks = key_lists(report), .page_only = true}}};
}

Json key_json(const RowKey& key) {
  return key.is_number ? Json(Json::Integer{key.text}) : Json(key.text);
}

Json keys_json(const std::vector<RowKey>& keys) {
  Json::List list;
  list.reserve(keys.size());
  for (const RowKey& key : keys) list.push_back(key_json(key));
  return list;
}

Json run_json(const ParityReport::Run& run) {
  return Json::Object{
      {"file", run.file}, {"rows", run.rows}, {"backend", run.backend}, {"device", run.device}};
}

Json limits_json(const ParityOptions& options) {
  return Json::Object{{"max_dp", options.max_dp},
                      {"max_h_sel", options.max_h_sel},
                      {"near_tie", options.near_tie},
                      {"partial", options.partial},
                      {"require_backend", options.require_backend}};
}

}  // namespace

std::string to_text(const ParityReport& report) { return render_text(document_of(report)); }

std::string to_html(const ParityReport& report) { return render_html(document_of(report)); }

std::string to_json(const ParityReport& report) {
  Json::List worst;
  for (const ParityReport::Row& row : report.worst) {
    worst.emplace_back(Json::Object{{"key", key_json(row.key)},
                                    {"max_abs_dp_vs_cpu", row.max_abs_dp},
                                    {"h_sel_max_abs_vs_cpu", row.h_sel_max_abs}});
  }
  Json::Object object{{"pass", report.passed},
                      {"failures", report.failures},
                      {"warnings", report.warnings},
                      {"actual", run_json(report.actual)},
                      {"expected", run_json(report.expected)},
                      {"limits", limits_json(report.options)},
                      {"available", !report.unavailable},
                      {"reason", report.unavailable},
                      {"questions", report.questions},
                      {"options", report.probabilities},
                      {"argmax_agree", report.argmax_agree},
                      {"max_abs_dp", report.max_abs_dp},
                      {"max_total_dp", report.max_total_dp},
                      {"mean_abs_dp_all_options", report.mean_abs_dp},
                      {"p95_abs_dp_all_options", report.p95_abs_dp},
                      {"h_sel_max_abs", report.h_sel_max_abs},
                      {"h_sel_questions", report.h_sel_questions},
                      {"nonfinite_gpu_questions_excluded", report.nonfinite_in_actual.size()},
                      {"top10_by_dp", std::move(worst)}};
  // These may be long, and a list of initialisers would copy them.
  object.emplace_back("flips", keys_json(report.flips));
  object.emplace_back("near_tie_flips", keys_json(report.near_tie_flips));
  object.emplace_back("missing_in_cpu", keys_json(report.only_in_actual));
  object.emplace_back("missing_in_gpu", keys_json(report.only_in_expected));
  object.emplace_back("nonfinite_in_gpu", keys_json(report.nonfinite_in_actual));
  object.emplace_back("nonfinite_in_cpu", keys_json(report.nonfinite_in_expected));
  object.emplace_back("bad_hidden_states", keys_json(report.bad_hidden_states));
  object.emplace_back("hidden_states_over_limit", keys_json(report.hidden_states_over_limit));
  return Json(host_json(std::move(object))).dump();
}

}  // namespace shardwise
