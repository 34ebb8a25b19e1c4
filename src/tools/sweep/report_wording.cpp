#include "tools/sweep/report_wording.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "base/os/path.hpp"
#include "base/text.hpp"
#include "report/page.hpp"

namespace shardwise::sweep::wording {
namespace {

std::string quoted_name(const Report& report, std::size_t who) {
  return fmt::format("'{}'", page::shortened(report.cohort.cases[who].name));
}

std::string confidence(const Report& report) {
  return fmt::format("{:g}%", 100 * (1 - report.cohort.protocol.alpha));
}

std::string summary(const Report& report, const Estimate& estimate) {
  if (!estimate.low) return change(estimate.median);
  return fmt::format("{} ({} interval {})", change(estimate.median), confidence(report),
                     interval(estimate));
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
                       status(report.cases[control]));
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

}  // namespace

std::string_view role(const Report& report, std::size_t who) {
  if (who == control) return "control";
  if (who == report.conclusion.winner) return "winner";
  return report.conclusion.cases[who].confirmation ? "finalist" : "candidate";
}

std::optional<std::string_view> phase(const Finding& finding) {
  if (!finding.estimate()) return std::nullopt;
  return finding.confirmation ? "confirmation" : "screening";
}

bool has_failed(const CaseReport& one) {
  return one.status == Status::wrong || one.status == Status::crashed ||
         one.status == Status::timed_out;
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

std::string number(double value) {
  if (value >= 1000 && value < 1e15) {
    return page::grouped(static_cast<std::uint64_t>(std::llround(value)));
  }
  return fmt::format("{:.4g}", value);
}

std::string change(double ratio) {
  if (ratio == 1) return "0%";
  if (ratio >= 3) return fmt::format("{:.3g}x", ratio);
  const double percent = 100 * (ratio - 1);
  // A counter of cycles can show a difference that two decimals would round to none.
  if (std::abs(percent) < 0.005) return fmt::format("{:+.1g}%", percent);
  return fmt::format("{:+.2f}%", percent);
}

std::string interval(const Estimate& estimate) {
  if (!estimate.low || !estimate.high) return "-";
  return fmt::format("{} to {}", change(*estimate.low), change(*estimate.high));
}

std::string headline(const Report& report) {
  for (const auto& [who, estimate] : finalists(report)) {
    if (who != report.conclusion.winner) continue;
    return fmt::format("Winner{}: {}, at {} against the control.",
                       is_checked(report) ? "" : " (unchecked)", quoted_name(report, who),
                       summary(report, estimate));
  }
  return fmt::format("No winner: {}.", why_no_winner(report));
}

std::vector<std::string> remarks(const Report& report) {
  const Conclusion& conclusion = report.conclusion;
  const double margin = report.cohort.protocol.margin;
  std::vector<std::string> said;
  const auto failures = static_cast<std::size_t>(std::ranges::count_if(
      report.cases, [](const CaseReport& one) { return has_failed(one) && !one.is_accepted; }));
  if (failures > 0)
    said.push_back(format_count(failures, "case") + " failed, which fails the sweep.");
  for (const auto& [who, estimate] : finalists(report)) {
    if (who == conclusion.winner && estimate.median > 1 - margin) {
      said.push_back(fmt::format("The gain is confirmed, but smaller than the margin of {:g}%.",
                                 100 * margin));
    }
  }
  for (const std::size_t who : conclusion.tied_with_winner) {
    said.push_back(fmt::format("{} is faster too, and the winner is not shown to beat it.",
                               quoted_name(report, who)));
  }
  if (conclusion.lowest_mean && ranking(report).size() > 2) {
    const bool agrees = conclusion.lowest_mean == conclusion.winner.value_or(control);
    said.push_back(fmt::format("\"The lowest mean wins\" would pick {}{}.",
                               quoted_name(report, *conclusion.lowest_mean),
                               !agrees ? ", which these rounds do not confirm as the best"
                               : conclusion.winner ? " too"
                                                   : ""));
  }
  return said;
}

std::vector<std::string> warnings(const Report& report) {
  std::vector<std::string> said;
  if (twin_differs(report)) {
    said.emplace_back(
        "The twin differs from the control, though it is the same case. That is rare by chance: "
        "distrust differences of its size, and sweep again with another --seed.");
  }
  if (report.cases[control].status == Status::passed && !is_checked(report)) {
    said.emplace_back(
        "The result is unchecked: nothing looked at the output, so a fast case may be wrong.");
  }
  return said;
}

std::vector<std::string> method(const Report& report) {
  const Protocol& protocol = report.cohort.protocol;
  std::string text = fmt::format("{} in {} of screening", format_count(report.samples, "sample"),
                                 format_count(protocol.rounds, "shuffled round"));
  if (report.conclusion.twin.confirmation) {
    text += fmt::format(" and {} of confirmation", protocol.confirm_rounds);
  }
  return {text + ". Lower is better.",
          "A change is the median ratio to the control of the same round. The twin is the control "
          "again."};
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
  return who == twin ? "(twin)" : page::shortened(report.cohort.cases[who].name);
}

Table results(const Report& report) {
  const std::string& metric = report.cohort.metric;
  Table table{{"Case", metric == "wall" ? "Seconds" : page::shortened(metric), "Change",
               confidence(report) + " interval", "p", "Verdict", "From", "Notes"}};
  for (const std::size_t who : ranking(report)) {
    const Finding& finding = finding_of(report, who);
    auto& row = table.emplace_back();
    row = {name_of(report, who), finding.value ? number(*finding.value) : "-"};
    if (const auto& estimate = finding.estimate()) {
      row.insert(row.end(),
                 {change(estimate->median), interval(*estimate),
                  estimate->p_value < 0.001 ? "<0.001" : fmt::format("{:.3f}", estimate->p_value),
                  std::string(who == twin ? "(noise)" : verdict_name(estimate->verdict)),
                  std::string(phase(finding).value_or(""))});
    } else {
      row.insert(row.end(), {"", "", "", "(control)", ""});
    }
    row.push_back(note_on(report, who));
  }
  return table;
}

std::string status(const CaseReport& one) {
  std::string text(status_name(one.status));
  std::ranges::replace(text, '_', ' ');
  return one.is_accepted ? text + " (accepted)" : text;
}

std::string log_folder(const Report& report, std::size_t who) {
  return os::join(report.output, report.cases[who].folder);
}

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

}  // namespace shardwise::sweep::wording
