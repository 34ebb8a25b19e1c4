#include <algorithm>

#include "base/text.hpp"
#include "report/document.hpp"

namespace shardwise::doc {
namespace {

constexpr std::size_t column_gap = 2;

std::size_t characters_in(std::string_view text) {
  return static_cast<std::size_t>(
      std::ranges::count_if(text, [](char byte) { return (byte & 0xC0) != 0x80; }));
}

std::vector<std::size_t> column_widths(const TextRows& rows) {
  std::vector<std::size_t> widths;
  for (const auto& row : rows) {
    widths.resize(std::max(widths.size(), row.size()));
    for (std::size_t i = 0; i < row.size(); ++i) {
      widths[i] = std::max(widths[i], characters_in(printable(row[i])) + column_gap);
    }
  }
  return widths;
}

/// Several tables that each fit a terminal, and each begin with the first column.
std::string split_to_fit(const TextRows& rows) {
  constexpr std::size_t most_width = 116;
  const std::vector<std::size_t> widths = column_widths(rows);
  std::string text;
  for (std::size_t column = 1; column < widths.size();) {
    TextRows part;
    for (const auto& row : rows) part.push_back({row.front()});
    std::size_t width = widths[0];
    do {
      width += widths[column];
      for (std::size_t i = 0; i < rows.size(); ++i) part[i].push_back(rows[i][column]);
    } while (++column < widths.size() && width + widths[column] <= most_width);
    text.append(text.empty() ? "" : "\n").append(align_columns(part));
  }
  return text;
}

std::string line(std::string_view text) { return text.empty() ? "" : printable(text) + '\n'; }

std::string text_of(const Paragraph& paragraph) { return line(paragraph.phrase.text); }
std::string text_of(const Note& note) { return line(note.phrase.text); }
std::string text_of(const Charts& /*charts*/) { return {}; }

std::string text_of(const Bullets& bullets) {
  std::string text;
  for (const std::string& item : bullets.items) text += line("  - " + item);
  return text;
}

std::string text_of(const Hints& hints) {
  std::string text;
  for (const std::string& item : hints.items) text += line("hint: " + item);
  return text;
}

std::string text_of(const Facts& facts) {
  TextRows rows;
  for (const auto& [label, value, group] : facts) {
    if (value.text.empty()) continue;
    if (group.empty()) {
      rows.push_back({to_lower(label), value.text});
    } else if (rows.empty() || rows.back()[0] != group) {
      rows.push_back({std::string(group), to_lower(label) + " " + value.text});
    } else {
      rows.back()[1] += ", " + to_lower(label) + " " + value.text;
    }
  }
  return align_columns(rows);
}

std::string text_of(const Table& table) {
  std::vector<const Table::Row*> shown;
  for (const Table::Row& row : table.rows) {
    if (!row.page_only) shown.push_back(&row);
  }
  if (shown.empty()) return {};
  TextRows rows(1 + shown.size());
  for (std::size_t column = 0; column < table.columns.size(); ++column) {
    const auto cell = [&](const Table::Row* row) { return row->cells.at(column).text; };
    if (std::ranges::all_of(shown, &std::string::empty, cell)) continue;
    rows[0].push_back(table.columns[column].heading.text);
    for (std::size_t i = 0; i < shown.size(); ++i) rows[i + 1].push_back(cell(shown[i]));
  }
  if (std::ranges::all_of(rows[0], &std::string::empty)) rows.erase(rows.begin());
  std::string text =
      table.may_split && rows[0].size() > 1 ? split_to_fit(rows) : align_columns(rows);
  if (table.total <= shown.size()) return text;
  return fmt::format("{}and {} more, which the JSON report has\n", text,
                     grouped(table.total - shown.size()));
}

std::string text_of(const Names& names) {
  constexpr std::size_t most_names = 10;
  if (names.count == 0) return {};
  std::vector<std::string> all(names.count);
  for (std::size_t i = 0; i < names.count; ++i) all[i] = names.at(i);
  return line(fmt::format("{}: {}", to_lower(names.label), list_excerpts(all, most_names)));
}

std::string text_of(const std::vector<Block>& blocks) {
  std::string text;
  for (const Block& block : blocks) {
    const std::string lines = std::visit([](const auto& one) { return text_of(one); }, block);
    if (!text.empty() && !lines.empty() && std::holds_alternative<Table>(block)) text += '\n';
    text += lines;
  }
  return text;
}

std::string indented(std::string_view lines) {
  std::string text;
  for (const std::string_view one : split(lines.substr(0, lines.size() - 1), '\n')) {
    text.append(one.empty() ? "" : "  ").append(one).append("\n");
  }
  return text;
}

}  // namespace

std::string align_columns(const TextRows& rows) {
  const std::vector<std::size_t> widths = column_widths(rows);
  std::string text;
  for (const auto& row : rows) {
    std::string padded;
    for (std::size_t i = 0; i < row.size(); ++i) {
      const std::string cell = printable(row[i]);
      padded.append(cell).append(widths[i] - characters_in(cell), ' ');
    }
    text.append(padded, 0, padded.find_last_not_of(' ') + 1).append("\n");
  }
  return text;
}

std::string render_text(const Document& document) {
  std::string text = line(document.headline.text) + text_of(document.summary);
  for (const Section& section : document.sections) {
    const std::string body = section.page_only ? "" : text_of(section.blocks);
    if (body.empty()) continue;
    const std::string& heading = section.heading.text;
    text += '\n' + (heading.empty() ? body : line(heading) + indented(body));
  }
  return text;
}

}  // namespace shardwise::doc
