#include <algorithm>

#include "report/page.hpp"
#include "tools/sweep/report_chart.hpp"
#include "tools/sweep/report_figures.hpp"
#include "tools/sweep/report_wording.hpp"

namespace shardwise::sweep {
namespace {

using Kind = page::Table::Kind;

/// `cells` begins with its headings, and each row with a name. `numbers` columns follow that.
Markup table_of(const Table& cells, std::size_t numbers) {
  std::vector<page::Table::Column> columns;
  for (const std::string& heading : cells[0]) {
    const Kind kind = columns.size() <= numbers ? Kind::number : Kind::text;
    columns.push_back({heading, columns.empty() ? Kind::name : kind});
  }
  page::Table table(std::move(columns));
  for (const auto& row : std::span(cells).subspan(1)) {
    std::vector<Markup> marked(row.begin(), row.end());
    marked[0] = Markup::of("<code>{}</code>", row[0]);
    table.add(marked);
  }
  return table.markup();
}

Markup heading(const Report& report) {
  Markup more;
  for (const std::string& remark : wording::remarks(report))
    more += Markup::of("<p>{}</p>", remark);
  for (const std::string& warning : wording::warnings(report)) {
    more += Markup::of("<p><strong>Warning:</strong> {}</p>", warning);
  }
  const Cohort& cohort = report.cohort;
  std::vector<page::Fact> facts{{"Control", page::name(cohort.cases[control].name)},
                                {"Metric", page::name(cohort.metric)},
                                {"Device", page::name(cohort.device)},
                                {"Seed", std::to_string(cohort.protocol.seed)},
                                {"Output", page::name(report.output)}};
  for (const auto& [key, path] : report.files) facts.push_back({key, page::name(path)});
  return page::verdict("shardwise sweep " + cohort.workload, report.passed,
                       wording::headline(report), more) +
         page::facts(facts);
}

Markup failures(const Report& report) {
  if (std::ranges::none_of(report.cases, wording::has_failed)) return {};
  page::Table table(
      {{"Case", Kind::name}, {"Status"}, {"Cause", Kind::prose}, {"Logs", Kind::name}});
  for (std::size_t who = 0; who < report.cases.size(); ++who) {
    const CaseReport& one = report.cases[who];
    if (!wording::has_failed(one)) continue;
    table.add({page::name(report.cohort.cases[who].name), wording::status(one), one.detail,
               page::name(wording::log_folder(report, who))},
              !one.is_accepted);
  }
  return page::section("Failed", table.markup() + page::note(wording::remedy(report)));
}

Markup results(const Report& report) {
  const Table cells = wording::results(report);
  if (cells.size() == 1) return {};
  Markup body = interval_plot(report) + table_of(cells, 4);
  for (const std::string& sentence : wording::method(report)) body += page::note(sentence);
  return page::section("Results", body);
}

Markup not_measured(const Report& report) {
  page::Table table({{"Case", Kind::name}, {"Status"}, {"Cause", Kind::prose}});
  bool has_any = false;
  for (std::size_t who = 0; who < report.cases.size(); ++who) {
    const CaseReport& one = report.cases[who];
    if (one.status != Status::rejected && one.status != Status::not_run) continue;
    table.add({page::name(report.cohort.cases[who].name), wording::status(one), one.detail});
    has_any = true;
  }
  return has_any ? page::section("Rejected or not run", table.markup()) : Markup();
}

Markup section_of(const Report& report, const wording::Figures& figures) {
  if (figures.keys.empty()) return {};
  Markup notes;
  for (const std::string& note : figures.notes) notes += page::note(note);
  return page::section(figures.heading,
                       notes + table_of(wording::tabulate(report, figures), figures.keys.size()));
}

}  // namespace

std::string to_html(const Report& report) {
  Markup body = heading(report) + failures(report) + results(report) + not_measured(report);
  for (const auto& figures : wording::figures(report)) body += section_of(report, figures);
  body += section_of(report, wording::parameters(report));
  return page::document(wording::headline(report), body, interval_plot_style());
}

}  // namespace shardwise::sweep
