#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "report/markup.hpp"

// The parts of a report that is one HTML file, with no script and nothing to fetch.

namespace shardwise::page {

/// The whole file. `style` holds the rules that only this kind of page needs.
std::string document(std::string_view title, const Markup& body, const Markup& style = {});

/// The page's heading: PASS or FAIL, a sentence, and whatever belongs under it.
Markup verdict(std::string_view command, bool passed, const Markup& sentence, const Markup& more);
Markup badge(bool passed);
Markup section(std::string_view heading, const Markup& body);
/// A remark in small print, such as what was left out.
Markup note(const Markup& text);

/// A user's name, key or path. The middle of a very long one is left out.
Markup name(std::string_view text);
/// The same as plain text, for a tooltip or a title.
std::string shortened(std::string_view text);
/// "1,234,567"
std::string grouped(std::uint64_t count);

/// A section that lists the first of `count` names, and counts the rest. Nothing if there are none.
Markup name_list(std::string_view heading, std::string_view meaning, std::size_t count,
                 const std::function<std::string_view(std::size_t)>& name_at);

struct Fact {
  std::string_view label;
  Markup value;
};
Markup facts(const std::vector<Fact>& facts);

class Table {
 public:
  /// Numbers are set to the right. Names and prose may wrap.
  enum class Kind : std::uint8_t { text, number, name, prose };
  struct Column {
    std::string_view heading;
    Kind kind = Kind::text;
  };

  explicit Table(std::vector<Column> columns) : columns_(std::move(columns)) {}

  /// If there are fewer cells than columns, the last is prose that spans the rest.
  void add(const std::vector<Markup>& cells, bool failed = false);
  Markup markup() const;

 private:
  std::vector<Column> columns_;
  Markup rows_;
};

/// A chart as wide as its place, whose text keeps its size. In `svg`, x is a percentage and y is in
/// pixels, from 0 to `height`. Labels go outside that area, to the left and below. The classes
/// `grid`, `limit`, `good`, `bad`, `plain` and `ink` follow the colour scheme.
Markup chart(std::string_view kind, std::string_view caption, double height, const Markup& svg,
             const Markup& legend = {});
/// Charts side by side, or one above the other on a narrow screen.
Markup side_by_side(const Markup& charts);
/// The label of a place on the axis below a chart, or on the one to its left.
Markup x_label(double percent, double height, std::string_view text);
Markup y_label(double y, std::string_view text);
/// An entry of a legend: a square filled as `css_class` is, and what it stands for.
Markup swatch(std::string_view css_class, std::string_view meaning);

}  // namespace shardwise::page
