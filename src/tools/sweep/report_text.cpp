#include <fmt/format.h>

#include <algorithm>

#include "base/os/path.hpp"
#include "base/text.hpp"
#include "tools/sweep/report_figures.hpp"
#include "tools/sweep/report_wording.hpp"
#include "tools/sweep/workspace.hpp"

namespace shardwise::sweep {
namespace {

std::string line(std::string_view text, std::string_view prefix = "") {
  return fmt::format("{}{}\n", prefix, printable(text));
}

std::string result_lines(const Report& report) {
  const Table table = wording::results(report);
  if (table.size() == 1) return {};
  std::string text = fmt::format("\n{}\n", format_table(table));
  for (const std::string& sentence : wording::method(report)) text += line(sentence);
  return text;
}

std::string left_out(const Report& report) {
  std::string failed;
  Table rejected;
  for (std::size_t who = 0; who < report.cases.size(); ++who) {
    const CaseReport& one = report.cases[who];
    const std::string name = wording::name_of(report, who);
    if (one.status == Status::rejected) rejected.push_back({name, one.detail});
    if (!wording::has_failed(one)) continue;
    failed += line(fmt::format("{}: {}: {}", name, wording::status(one), one.detail), "  ") +
              line(wording::log_folder(report, who), "    logs: ");
  }
  std::string text;
  if (!rejected.empty()) text += "\nRejected\n" + format_table(rejected, "  ");
  if (!failed.empty()) text += "\nFailed\n" + failed;
  if (const std::string remedy = wording::remedy(report); !remedy.empty()) text += line(remedy);
  if (const auto count = std::ranges::count(report.cases, Status::not_run, &CaseReport::status)) {
    text += fmt::format("\nNot run: {}.\n", format_count(static_cast<std::size_t>(count), "case"));
  }
  return text;
}

/// As several tables that each fit a terminal, and each begin with the names.
std::string folded(const Table& table) {
  constexpr std::size_t most_width = 116;
  const auto width_of = [&](std::size_t column) {
    std::size_t width = 0;
    for (const auto& row : table) width = std::max(width, row.at(column).size());
    return width + 2;
  };
  std::string text;
  for (std::size_t column = 1; column < table.front().size();) {
    Table part;
    for (const auto& row : table) part.push_back({row.front()});
    std::size_t width = width_of(0);
    do {
      width += width_of(column);
      for (std::size_t i = 0; i < table.size(); ++i) part[i].push_back(table[i].at(column));
    } while (++column < table.front().size() && width + width_of(column) <= most_width);
    text.append(text.empty() ? "" : "\n").append(format_table(part, "  "));
  }
  return text;
}

std::string other_figures(const Report& report) {
  std::string text;
  for (const wording::Figures& figures : wording::figures(report)) {
    if (figures.keys.empty()) continue;
    text += line(figures.heading, "\n") + folded(wording::tabulate(report, figures));
    for (const std::string& note : figures.notes) text += line(note, "  * ");
  }
  return text;
}

}  // namespace

std::string to_text(const Report& report) {
  std::string text = line(wording::headline(report));
  for (const std::string& remark : wording::remarks(report)) text += line(remark);
  for (const std::string& warning : wording::warnings(report)) text += line(warning, "Warning: ");
  text += result_lines(report) + other_figures(report) + left_out(report) + "\n";
  Table files{{"page:", os::join(report.output, page_file)}};
  for (const auto& [key, path] : report.files) files.push_back({key + ":", path});
  return text + format_table(files);
}

}  // namespace shardwise::sweep
