#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "report/markup.hpp"

// A report is built once, as a Document, and rendered for a terminal or as an HTML page. The
// renderers escape all text and leave out whatever is empty: a block, a table's column, a section.
// The page has room for more, so parts can be marked as shown on the page only.

namespace shardwise::doc {

/// A run of text, in its form for the terminal and its form for the page.
struct Phrase {
  std::string text;
  Markup markup;

  Phrase() = default;
  Phrase(std::string for_terminal, Markup for_page)
      : text(std::move(for_terminal)), markup(std::move(for_page)) {}
  template <class Text>
    requires std::is_convertible_v<const Text&, std::string_view>
  Phrase(const Text& plain) : text(plain), markup(plain) {}  // NOLINT(google-explicit-constructor)

  friend Phrase operator+(const Phrase& first, const Phrase& second) {
    return {first.text + second.text, first.markup + second.markup};
  }
};

/// A user's name, key or path. The page shortens a very long one.
Phrase name(std::string_view text);
/// Says whether something passed.
Phrase badge(bool passed);
/// "PASS: " or "FAIL: ", and the sentence.
Phrase verdict(bool passed, std::string_view sentence);
/// On the page, it leads to the section with this `id`.
Phrase link(std::string_view id, const Phrase& phrase);
Phrase page_only(const Phrase& phrase);

/// Very long text loses its middle.
std::string shortened(std::string_view text);
/// "1,234,567"
std::string grouped(std::uint64_t count);
/// Three significant digits, or "-".
std::string figure(std::optional<double> value);
/// Three significant digits that are never less than the value, so that they pass as a limit.
std::string rounded_up(double value);

struct Paragraph {
  Phrase phrase;
};

/// A paragraph in small print.
struct Note {
  Phrase phrase;
};

struct Bullets {
  std::vector<std::string> items;
};

/// Sentences for the reader to act on. They may hold flags to copy, so none is ever shortened.
struct Hints {
  std::vector<std::string> items;
};

struct Fact {
  /// The terminal shows it in lower case.
  std::string label;
  Phrase value;
  /// In the terminal, neighbours of one group share a line, which has this as its label.
  std::string_view group{};
};
using Facts = std::vector<Fact>;

struct Table {
  /// On the page, numbers are set to the right, and names and prose may wrap.
  enum class Kind : std::uint8_t { text, number, name, prose };
  struct Column {
    Phrase heading;
    Kind kind = Kind::text;
  };
  struct Row {
    /// One for each column.
    std::vector<Phrase> cells;
    bool failed = false;
    bool page_only = false;
  };

  std::vector<Column> columns;
  std::vector<Row> rows{};
  /// For the page.
  std::string_view caption{};
  /// If `rows` are a selection, the size of the whole. A last line counts those not shown.
  std::size_t total = 0;
  /// If too wide for a terminal, it is split into tables that each repeat the first column.
  bool may_split = false;
};

/// The first names of a list, and a count of the rest.
struct Names {
  std::string_view label;
  /// For the page.
  std::string meaning;
  std::size_t count = 0;
  std::function<std::string_view(std::size_t)> at;
};

/// Charts, side by side if there is room. They are drawn only for a page.
struct Charts {
  std::function<Markup()> draw;
};

using Block = std::variant<Paragraph, Note, Bullets, Hints, Facts, Table, Names, Charts>;

struct Section {
  /// The terminal indents the blocks under a heading.
  Phrase heading{};
  std::vector<Block> blocks{};
  bool page_only = false;
  /// A section with an id is framed on the page, and can be linked to.
  std::string id{};
  /// The page shows only its heading, until the reader opens it.
  bool is_folded = false;
};

/// It may refer to the results that it describes, so it must not outlive them.
struct Document {
  /// For the page: the command that made it, its title, and the colour of its header.
  std::string command;
  std::string title;
  bool passed = false;

  /// The first line, and what stands directly under it.
  Phrase headline;
  std::vector<Block> summary{};
  std::vector<Section> sections{};
  /// CSS for charts that only this kind of report has.
  Markup style{};
};

std::string render_text(const Document& document);
/// One file, with no script and nothing to fetch.
std::string render_html(const Document& document);

using TextRows = std::vector<std::vector<std::string>>;
/// Lines for a terminal, with the columns aligned and control characters escaped.
std::string align_columns(const TextRows& rows);

}  // namespace shardwise::doc
