#include "tools/sweep/report.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "base/os/path.hpp"
#include "base/text.hpp"
#include "report/document.hpp"
#include "tools/sweep/report_parts.hpp"
#include "tools/sweep/workspace.hpp"

namespace shardwise::sweep {
namespace {

using ColumnKind = doc::Table::Kind;

/// Whether it ran and went wrong, which a rejected case did not.
bool has_failed(const CaseReport& one) {
  return one.status == Status::wrong || one.status == Status::crashed ||
         one.status == Status::timed_out;
}

/// "timed out", "wrong (accepted)"
std::string status_text(const CaseReport& one) {
  std::string text(status_name(one.status));
  std::ranges::replace(text, '_', ' ');
  return one.is_accepted ? text + " (accepted)" : text;
}

/// "0.01234", "12,345"
std::string format_number(double value) {
  if (value >= 1000 && value < 1e15) {
    return doc::grouped(static_cast<std::uint64_t>(std::llround(value)));
  }
  return fmt::format("{:.4g}", value);
}

std::string quoted_name(const Report& report, std::size_t who) {
  return fmt::format("'{}'", doc::shortened(report.cohort.cases[who].name));
}

std::string confidence(const Report& report) {
  return fmt::format("{:g}%", 100 * (1 - report.cohort.protocol.alpha));
}

std::string summary(const Report& report, const Estimate& estimate) {
  if (!estimate.low) return format_change(estimate.median);
  return fmt::format("{} ({} interval {})", format_change(estimate.median), confidence(report),
                     format_interval(estimate));
}

/// Those that came through the confirmation, from the fastest.
std::vector<std::pair<std::size_t, Estimate>> finalists(const Report& report) {
  std::vector<std::pair<std::size_t, Estimate>> found;
  for (const std::size_t who : ranking(report)) {
    const auto& estimate = finding_of(report, who).confirmation;
    if (who != twin && estimate) found.emplace_back(who, *estimate);
  }
  return found;
}

std::string why_no_winner(const Report& report) {
  if (report.cases[control].status != Status::passed) {
    return fmt::format("the control did not pass ({}), so nothing can be compared with it",
                       status_text(report.cases[control]));
  }
  if (std::ranges::count(report.cases, Status::passed, &CaseReport::status) == 1) {
    return "only the control passed";
  }
  const auto best = finalists(report);
  if (best.empty()) return "no finalist came through the confirmation";
  const Protocol& protocol = report.cohort.protocol;
  const std::uint64_t needed = fewest_rounds(best.size(), protocol.alpha);
  if (protocol.confirm_rounds < needed) {
    return fmt::format(
        "too few rounds. A verdict on {} needs --confirm-rounds {} or more, and this sweep had {}",
        format_count(best.size(), "finalist"), needed, protocol.confirm_rounds);
  }
  for (const auto& [who, estimate] : best) {
    if (estimate.verdict != Verdict::undecided) continue;
    return fmt::format("{} is at {} against the control, which noise may explain",
                       quoted_name(report, who), summary(report, estimate));
  }
  const bool all_slower = std::ranges::all_of(
      best, [](const auto& finalist) { return finalist.second.verdict == Verdict::slower; });
  return all_slower ? "every finalist is slower than the control"
                    : "no finalist is better than equivalent to the control";
}

/// Sentences that qualify the headline, and then warnings.
std::vector<doc::Block> remarks(const Report& report) {
  const Conclusion& conclusion = report.conclusion;
  const double margin = report.cohort.protocol.margin;
  std::vector<doc::Block> said;
  const auto say = [&](const doc::Phrase& phrase) { said.emplace_back(doc::Paragraph{phrase}); };
  const doc::Phrase warning("Warning: ", Markup::of("<strong>Warning:</strong> "));
  const auto failures = static_cast<std::size_t>(std::ranges::count_if(
      report.cases, [](const CaseReport& one) { return has_failed(one) && !one.is_accepted; }));
  if (failures > 0) say(format_count(failures, "case") + " failed, which fails the sweep.");
  for (const auto& [who, estimate] : finalists(report)) {
    if (who == conclusion.winner && estimate.median > 1 - margin) {
      say(fmt::format("The gain is confirmed, but smaller than the margin of {:g}%.",
                      100 * margin));
    }
  }
  for (const std::size_t who : conclusion.tied_with_winner) {
    say(fmt::format("{} is faster too, and the winner is not shown to beat it.",
                    quoted_name(report, who)));
  }
  if (conclusion.lowest_mean && ranking(report).size() > 2) {
    const bool agrees = conclusion.lowest_mean == conclusion.winner.value_or(control);
    say(fmt::format("\"The lowest mean wins\" would pick {}{}.",
                    quoted_name(report, *conclusion.lowest_mean),
                    !agrees             ? ", which these rounds do not confirm as the best"
                    : conclusion.winner ? " too"
                                        : ""));
  }
  if (twin_differs(report)) {
    say(warning +
        "The twin differs from the control, though it is the same case. That is rare by "
        "chance: "
        "distrust differences of its size, and sweep again with another --seed.");
  }
  if (report.cases[control].status == Status::passed && !is_checked(report)) {
    say(warning +
        "The result is unchecked: nothing looked at the output, so a fast case may be "
        "wrong.");
  }
  return said;
}

std::string note_on(const Report& report, std::size_t who) {
  const Conclusion& conclusion = report.conclusion;
  std::string note;
  const auto add_if = [&](bool holds, std::string_view words) {
    if (holds) note.append(note.empty() ? "" : ", ").append(words);
  };
  add_if(who == conclusion.winner, "winner");
  add_if(std::ranges::count(conclusion.tied_with_winner, who) > 0, "tied with the winner");
  add_if(who == conclusion.lowest_mean, "lowest mean");
  // If none is checked, the warning has said so.
  add_if(who != twin && !report.cases[who].is_checked &&
             std::ranges::any_of(report.cases, &CaseReport::is_checked),
         "unchecked");
  return note;
}

doc::Table results_table(const Report& report) {
  const std::string& metric = report.cohort.metric;
  doc::Table table{{{"Case", ColumnKind::name},
                    {metric == "wall" ? "Seconds" : doc::shortened(metric), ColumnKind::number},
                    {"Change", ColumnKind::number},
                    {confidence(report) + " interval", ColumnKind::number},
                    {"p", ColumnKind::number},
                    {"Verdict"},
                    {"From"},
                    {"Notes"}}};
  for (const std::size_t who : ranking(report)) {
    const Finding& finding = finding_of(report, who);
    auto& cells = table.rows.emplace_back().cells;
    cells = {doc::name(name_of(report, who)), finding.value ? format_number(*finding.value) : "-"};
    if (const auto& estimate = finding.estimate()) {
      cells.insert(cells.end(),
                   {format_change(estimate->median), format_interval(*estimate),
                    estimate->p_value < 0.001 ? "<0.001" : fmt::format("{:.3f}", estimate->p_value),
                    who == twin ? "(noise)" : verdict_name(estimate->verdict),
                    finding.phase().value_or("")});
    } else {
      cells.insert(cells.end(), {"", "", "", "(control)", ""});
    }
    cells.emplace_back(note_on(report, who));
  }
  return table;
}

/// How much was measured, and how to read the results.
doc::Section method_section(const Report& report) {
  if (report.cases[control].status != Status::passed) return {};
  const Protocol& protocol = report.cohort.protocol;
  std::string text = fmt::format("{} in {} of screening", format_count(report.samples, "sample"),
                                 format_count(protocol.rounds, "shuffled round"));
  if (report.conclusion.twin.confirmation) {
    text += fmt::format(" and {} of confirmation", protocol.confirm_rounds);
  }
  return {.blocks = {doc::Note{text + ". Lower is better."},
                     doc::Note{"A change is the median ratio to the control of the same round. The "
                               "twin is the control again."}}};
}

/// How to retry or accept the failures that fail the sweep. Empty if there are none.
std::string remedy(const Report& report) {
  const std::string retry = "Add --retry to run what failed again";
  if (report.cases[control].status != Status::passed) return retry + ".";
  for (std::size_t who = 1; who < report.cases.size(); ++who) {
    if (!has_failed(report.cases[who]) || report.cases[who].is_accepted) continue;
    const std::string& name = report.cohort.cases[who].name;
    return fmt::format("{}, or let a failure stand with --accept{}{}", retry,
                       name.starts_with('-') ? '=' : ' ', shell_quote(name));
  }
  return {};
}

doc::Section failed_section(const Report& report) {
  doc::Table table{.columns = {{"Case", ColumnKind::name},
                               {"Status"},
                               {"Cause", ColumnKind::prose},
                               {"Logs", ColumnKind::name}},
                   .may_split = true};
  for (std::size_t who = 0; who < report.cases.size(); ++who) {
    const CaseReport& one = report.cases[who];
    if (!has_failed(one)) continue;
    table.rows.push_back({.cells = {doc::name(name_of(report, who)), status_text(one), one.detail,
                                    doc::name(os::join(report.output, one.folder))},
                          .failed = !one.is_accepted});
  }
  // With no rows there is still a remedy if the control was rejected.
  return {table.rows.empty() ? "" : "Failed", {table, doc::Note{remedy(report)}}};
}

doc::Section not_measured_section(const Report& report) {
  doc::Table table{{{"Case", ColumnKind::name}, {"Status"}, {"Cause", ColumnKind::prose}}};
  std::size_t not_run = 0;
  for (std::size_t who = 0; who < report.cases.size(); ++who) {
    const CaseReport& one = report.cases[who];
    if (one.status == Status::passed || has_failed(one)) continue;
    if (one.status == Status::not_run) ++not_run;
    table.rows.push_back({.cells = {doc::name(name_of(report, who)), status_text(one), one.detail},
                          .page_only = one.status == Status::not_run});
  }
  return {
      "Rejected or not run",
      {table,
       doc::Note{not_run == 0 ? "" : fmt::format("Not run: {}.", format_count(not_run, "case"))}}};
}

std::string figure_cell(const Json* value) {
  if (value == nullptr || value->get_if<std::monostate>() != nullptr) return "-";
  if (const auto* text = value->get_if<std::string>()) return doc::shortened(*text);
  if (const auto* real = value->get_if<double>()) return format_number(*real);
  const std::string text = value->dump();
  const std::string sign = text.starts_with('-') ? "-" : "";
  const auto count = parse_unsigned(text.substr(sign.size()));
  return count ? sign + doc::grouped(*count) : doc::shortened(text);
}

template <class ObjectOf>
Figures gather_figures(const Report& report, Figures figures, ObjectOf object_of) {
  for (std::size_t who = 0; who < report.cases.size(); ++who) {
    for (const auto& [key, value] : figures.cases.emplace_back(object_of(who)).as_object()) {
      if (std::ranges::count(figures.keys, key) == 0) figures.keys.push_back(key);
    }
  }
  return figures;
}

doc::Section figures_section(const Report& report, const Figures& figures) {
  if (figures.keys.empty()) return {};
  doc::Table table{.columns = {{"Case", ColumnKind::name}}, .may_split = true};
  for (const std::string& key : figures.keys) table.columns.push_back({key, ColumnKind::number});
  for (std::size_t who = 0; who < figures.cases.size(); ++who) {
    const Json& values = figures.cases[who];
    if (values.as_object().empty()) continue;
    auto& cells = table.rows.emplace_back().cells;
    cells.push_back(doc::name(name_of(report, who)));
    for (const std::string& key : figures.keys) cells.emplace_back(figure_cell(values.find(key)));
  }
  return {figures.heading, {table, doc::Bullets{figures.notes}}};
}

doc::Document document_of(const Report& report) {
  const Cohort& cohort = report.cohort;
  const doc::Facts setup{{"Control", doc::name(cohort.cases[control].name)},
                         {"Metric", doc::name(cohort.metric)},
                         {"Device", doc::name(cohort.device)},
                         {"Seed", std::to_string(cohort.protocol.seed)},
                         {"Output", doc::name(report.output)}};
  const doc::Charts chart{[&report] { return interval_chart(report); }};
  doc::Document document{
      .command = "shardwise sweep " + cohort.workload,
      .title = headline(report),
      .passed = report.passed,
      .headline = doc::page_only(doc::badge(report.passed) + " ") + headline(report),
      .summary = remarks(report),
      .sections = {{.blocks = {setup}, .page_only = true},
                   failed_section(report),
                   {doc::page_only("Results"), {chart, results_table(report)}},
                   method_section(report),
                   not_measured_section(report)},
      .style = interval_chart_style()};
  for (const Figures& figures : other_figures(report)) {
    document.sections.push_back(figures_section(report, figures));
  }
  document.sections.emplace_back(figures_section(report, parameters(report))).page_only = true;
  doc::Facts files{{"Page", doc::name(os::join(report.output, page_file))}};
  for (const auto& [key, path] : report.files) files.push_back({key, doc::name(path)});
  document.sections.push_back({doc::page_only("Files"), {files}});
  return document;
}

}  // namespace

std::string headline(const Report& report) {
  for (const auto& [who, estimate] : finalists(report)) {
    if (who != report.conclusion.winner) continue;
    return fmt::format("Winner{}: {}, at {} against the control.",
                       is_checked(report) ? "" : " (unchecked)", quoted_name(report, who),
                       summary(report, estimate));
  }
  return fmt::format("No winner: {}.", why_no_winner(report));
}

bool is_checked(const Report& report) {
  return report.cases[control].is_checked && std::ranges::all_of(report.cases, [](const auto& one) {
           return one.status != Status::passed || one.is_checked;
         });
}

bool twin_differs(const Report& report) {
  const Finding& finding = report.conclusion.twin;
  const double limit = report.cohort.protocol.alpha / (finding.confirmation ? 2 : 1);
  return (finding.screening && finding.screening->p_value <= limit) ||
         (finding.confirmation && finding.confirmation->p_value <= limit);
}

std::vector<std::size_t> ranking(const Report& report) {
  if (report.cases[control].status != Status::passed) return {};
  std::vector<std::size_t> order{control, twin};
  for (std::size_t who = 1; who < report.cases.size(); ++who) {
    if (report.cases[who].status == Status::passed) order.push_back(who);
  }
  std::ranges::stable_sort(order.begin() + 2, order.end(), {}, [&](std::size_t who) {
    const Finding& finding = finding_of(report, who);
    return std::pair(!finding.confirmation, finding.estimate().value_or(Estimate()).median);
  });
  return order;
}

const Finding& finding_of(const Report& report, std::size_t who) {
  return who == twin ? report.conclusion.twin : report.conclusion.cases[who];
}

std::string name_of(const Report& report, std::size_t who) {
  return who == twin ? "(twin)" : doc::shortened(report.cohort.cases[who].name);
}

std::string format_change(double ratio) {
  if (ratio == 1) return "0%";
  if (ratio >= 3) return fmt::format("{:.3g}x", ratio);
  const double percent = 100 * (ratio - 1);
  // A counter of cycles can show a difference that two decimals would round to none.
  if (std::abs(percent) < 0.005) return fmt::format("{:+.1g}%", percent);
  return fmt::format("{:+.2f}%", percent);
}

std::string format_interval(const Estimate& estimate) {
  if (!estimate.low || !estimate.high) return "-";
  return fmt::format("{} to {}", format_change(*estimate.low), format_change(*estimate.high));
}

std::vector<Figures> other_figures(const Report& report) {
  const Cohort& cohort = report.cohort;
  std::vector<std::string> source;
  if (!cohort.published_source.empty()) source.push_back(cohort.published_source);
  return {gather_figures(report, {"measured", "Measured here, in each case's last sample", {}},
                         [&](std::size_t who) {
                           const auto& counters = report.cases[who].counters;
                           Json::Object object;
                           for (const std::string& key : cohort.counters) {
                             if (counters.contains(key)) object.emplace_back(key, counters.at(key));
                           }
                           for (const auto& [key, value] : counters) {
                             if (std::ranges::count(cohort.counters, key) == 0) {
                               object.emplace_back(key, value);
                             }
                           }
                           return object;
                         }),
          gather_figures(report, {"modelled", "Modelled, not measured", cohort.model_limits},
                         [&](std::size_t who) { return cohort.cases[who].modelled; }),
          gather_figures(report, {"published", "Published by others, not measured here", source},
                         [&](std::size_t who) { return cohort.cases[who].published; })};
}

Figures parameters(const Report& report) {
  return gather_figures(report, {"params", "Parameters", {}},
                        [&](std::size_t who) { return report.cohort.cases[who].params; });
}

std::string to_text(const Report& report) { return render_text(document_of(report)); }

std::string to_html(const Report& report) { return render_html(document_of(report)); }

}  // namespace shardwise::sweep
