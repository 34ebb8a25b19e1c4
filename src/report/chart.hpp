#pragma once

#include <string_view>

#include "report/markup.hpp"

// The parts of a chart on a page. A chart is as wide as its place and its text keeps its size, so x
// is a percentage and y is in pixels, from 0 to the height. The CSS classes `grid` and `limit`
// are for lines. Each fill has one meaning, on every page:
//
//   good    blue     passes, or is better
//   bad     orange   fails, or is worse
//   ink     black    fails with no figure to draw, as NaN does
//   plain   grey     has no verdict
//   blank   hollow   is equal

namespace shardwise::chart {

/// `kind` is its CSS class.
inline Markup frame(std::string_view kind, std::string_view caption, double height,
                    const Markup& svg, const Markup& legend) {
  return Markup::of(R"(<figure class="{0}"><figcaption>{1}</figcaption><div class="plot">)"
                    R"(<svg height="{2}" role="img" aria-label="{1}">{3}</svg></div>)"
                    "<div class=\"legend\">{4}</div></figure>\n",
                    kind, caption, height, svg, legend);
}

inline Markup horizontal_line(std::string_view css_class, double y) {
  return Markup::of(R"(<line class="{0}" x2="100%" y1="{1:.1f}" y2="{1:.1f}"/>)", css_class, y);
}

inline Markup vertical_line(std::string_view css_class, double x, double top, double bottom) {
  return Markup::of(R"(<line class="{0}" x1="{1:.2f}%" x2="{1:.2f}%" y1="{2}" y2="{3}"/>)",
                    css_class, x, top, bottom);
}

inline Markup centred_text(double x, double y, std::string_view text) {
  return Markup::of(R"(<text x="{:.2f}%" y="{}" text-anchor="middle">{}</text>)", x, y, text);
}

/// A tick and its label, below the chart.
inline Markup x_label(double x, double height, std::string_view text) {
  return vertical_line("grid", x, height, height + 5) + centred_text(x, height + 17, text);
}

/// A tick and its label, left of the chart.
inline Markup y_label(double y, std::string_view text) {
  return Markup::of(R"(<line class="grid" x1="-4" x2="0" y1="{0:.1f}" y2="{0:.1f}"/>)"
                    R"(<text x="-7" y="{1:.1f}" text-anchor="end">{2}</text>)",
                    y, y + 4, text);
}

/// An entry of a legend: a square filled as `css_class` is, and what it stands for.
inline Markup swatch(std::string_view css_class, std::string_view meaning) {
  return Markup::of(
      R"(<span><svg width="11" height="11"><rect class="{}" width="11" height="11"/></svg>{}</span>)",
      css_class, meaning);
}

}  // namespace shardwise::chart
