#include "verbs/compare/map_chart.hpp"

#include <fmt/ranges.h>

#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>
#include <map>

#include "base/arithmetic.hpp"
#include "report/page.hpp"
#include "verbs/compare/wording.hpp"

namespace shardwise::charts {
namespace {

constexpr int shades = 6;
constexpr std::size_t most_tooltips = 128;
constexpr std::size_t most_rings = 8;

double real(std::uint64_t count) { return static_cast<double>(count); }

/// The span of errors that one ramp of shades covers, logarithmically.
struct Scale {
  double smallest = std::numeric_limits<double>::max();
  double largest = 0;

  void include(double error) {
    smallest = std::min(smallest, error);
    largest = std::max(largest, error);
  }

  int shade(double error) const {
    const double range = std::log2(largest) - std::log2(smallest);
    const double share = range > 0 ? (std::log2(error) - std::log2(smallest)) / range : 1;
    return static_cast<int>(std::min(share * shades, shades - 1.0));
  }
};

Markup ramp(const Scale& scale, std::string_view prefix, std::string_view meaning) {
  if (scale.largest == 0) return {};
  const std::string largest = wording::figure(scale.largest);
  if (scale.smallest == scale.largest) {
    return page::swatch(fmt::format("{}{}", prefix, shades - 1),
                        fmt::format("{}: {}", meaning, largest));
  }
  constexpr int width = 10;
  Markup boxes;
  for (int shade = 0; shade < shades; ++shade) {
    boxes += Markup::of(R"(<rect class="{}{}" x="{}" width="{}" height="11"/>)", prefix, shade,
                        shade * width, width);
  }
  return Markup::of(R"(<span>{}: {}<svg width="{}" height="11">{}</svg>{} (log)</span>)", meaning,
                    wording::figure(scale.smallest), shades * width, boxes, largest);
}

class MapChart {
 public:
  explicit MapChart(const ArrayComparison& array)
      : array_(array),
        map_(array.map),
        shape_(array.actual.spec.shape),
        cells_down_(divide_up(map_.cells.size(), map_.cells_across)),
        height_(std::clamp(24 * real(cells_down_), 36.0, 180.0)) {
    for (const ErrorMap::Cell& cell : map_.cells) {
      if (cell.max_abs == 0 || unmeasured(cell)) continue;
      (cell.mismatches > 0 ? mismatching_ : matching_)
          .include(std::min(cell.max_abs, std::numeric_limits<double>::max()));
    }
  }

  Markup draw() const {
    // The view ends where the matrix does, which cuts the last cells down to their true size.
    const Markup svg = Markup::of(
        R"(<rect class="blank" width="100%" height="{0}"/><svg class="cells" width="100%" )"
        R"(height="{0}" viewBox="0 0 {1:.6g} {2:.6g}" preserveAspectRatio="none">{3}</svg>{4})",
        height_, real(map_.columns) / real(map_.cell_columns),
        real(map_.rows) / real(map_.cell_rows), cells() + tooltips(), rings() + axes());
    return page::chart("map", "Where the errors lie", height_, svg, legend());
  }

 private:
  /// A cell's finite errors say nothing about its mismatches if those are all NaN or infinite.
  bool unmeasured(const ErrorMap::Cell& cell) const {
    return cell.mismatches > 0 &&
           (cell.max_abs == 0 || array_.nonfinite_mismatches == array_.mismatches);
  }

  /// The CSS class, which is empty where the two sides are equal.
  std::string colour(const ErrorMap::Cell& cell) const {
    if (unmeasured(cell)) return "ink";
    if (cell.max_abs == 0) return "";
    return cell.mismatches > 0 ? fmt::format("m{}", mismatching_.shade(cell.max_abs))
                               : fmt::format("d{}", matching_.shade(cell.max_abs));
  }

  /// One path for each colour, in which a run of like cells is one box.
  Markup cells() const {
    std::map<std::string, std::string> paths;
    for (std::size_t at = 0, end = 0; at < map_.cells.size(); at = end) {
      const std::string fill = colour(map_.cells[at]);
      end = at + 1;
      while (end < map_.cells.size() && end % map_.cells_across != 0 &&
             colour(map_.cells[end]) == fill) {
        ++end;
      }
      if (fill.empty()) continue;
      paths[fill] += fmt::format("M{0} {1}h{2}v1H{0}", at % map_.cells_across,
                                 at / map_.cells_across, end - at);
    }
    Markup svg;
    for (const auto& [fill, path] : paths) {
      svg += Markup::of(R"(<path class="{}" d="{}"/>)", fill, path);
    }
    return svg;
  }

  /// The index, in all axes but the last, of a row of the matrix.
  std::string leading_index(std::uint64_t row) const {
    Shape index(shape_.size() - 1);
    for (std::size_t axis = index.size() - 1; axis > 0; --axis) {
      index[axis] = row % shape_[axis];
      row /= shape_[axis];
    }
    index[0] = row;
    return fmt::format("{}", fmt::join(index, ", "));
  }

  bool wrapped() const { return shape_.size() < 2; }

  std::string index(std::uint64_t row, std::uint64_t column) const {
    return wrapped()
               ? fmt::format("[{}]", std::min(row * map_.columns + column, array_.elements - 1))
               : fmt::format("[{}, {}]", leading_index(row), column);
  }

  std::string describe(std::size_t at) const {
    const ErrorMap::Cell& cell = map_.cells[at];
    const std::uint64_t row = at / map_.cells_across * map_.cell_rows;
    const std::uint64_t column = at % map_.cells_across * map_.cell_columns;
    const std::string first = index(row, column);
    const std::string last = index(std::min(row + map_.cell_rows, map_.rows) - 1,
                                   std::min(column + map_.cell_columns, map_.columns) - 1);
    std::string text =
        fmt::format("{}{}: {} mismatch{}", first, first == last ? "" : " to " + last,
                    page::grouped(cell.mismatches), cell.mismatches == 1 ? "" : "es");
    if (cell.max_abs > 0) text += ", largest finite error " + wording::figure(cell.max_abs);
    return text;
  }

  /// A tooltip takes ten times the bytes of a cell, so only the worst cells get one.
  Markup tooltips() const {
    std::vector<std::size_t> chosen;
    for (std::size_t at = 0; at < map_.cells.size(); ++at) {
      if (map_.cells[at].mismatches > 0 || map_.cells[at].max_abs > 0) chosen.push_back(at);
    }
    std::ranges::stable_sort(chosen, std::greater(), [this](std::size_t at) {
      const ErrorMap::Cell& cell = map_.cells[at];
      return std::tuple(unmeasured(cell), cell.mismatches > 0, cell.max_abs);
    });
    chosen.resize(std::min(chosen.size(), most_tooltips));
    Markup svg;
    for (const std::size_t at : chosen) {
      svg += Markup::of(R"(<rect x="{}" y="{}" width="1" height="1"><title>{}</title></rect>)",
                        at % map_.cells_across, at / map_.cells_across, describe(at));
    }
    return svg;
  }

  double x(double column) const { return 100 * column / real(map_.columns); }
  double y(double row) const { return height_ * row / real(map_.rows); }

  /// A lone cell of a few pixels is easily missed, so a few such get a ring each.
  Markup rings() const {
    if (cells_down_ < 16 && map_.cells_across < 32) return {};
    const auto middle = [](std::uint64_t cell, std::uint64_t size, std::uint64_t end) {
      return (real(cell * size) + real(std::min((cell + 1) * size, end))) / 2;
    };
    Markup svg;
    std::size_t count = 0;
    for (std::size_t at = 0; at < map_.cells.size(); ++at) {
      if (map_.cells[at].mismatches == 0) continue;
      if (++count > most_rings) return {};
      svg += Markup::of(R"(<circle cx="{:.2f}%" cy="{:.1f}" r="9"/>)",
                        x(middle(at % map_.cells_across, map_.cell_columns, map_.columns)),
                        y(middle(at / map_.cells_across, map_.cell_rows, map_.rows)));
    }
    return svg;
  }

  /// Steps are powers of two, as the tiles of kernels and most axes of models are.
  Markup axes() const {
    const auto step = [](std::uint64_t size) { return std::bit_ceil(divide_up(size, 5)); };
    Markup svg;
    for (std::uint64_t column = 0; column < map_.columns; column += step(map_.columns)) {
      svg += page::x_label(x(real(column) + 0.5), height_,
                           fmt::format("{}{}", wrapped() && map_.rows > 1 ? "+" : "", column));
    }
    const std::uint64_t row_step = cells_down_ < 4 ? map_.cell_rows : step(map_.rows);
    for (std::uint64_t row = 0; row < map_.rows; row += row_step) {
      svg += page::y_label(y(real(row) + 0.5),
                           wrapped() ? std::to_string(row * map_.columns) : leading_index(row));
    }
    const std::size_t last = shape_.size() - 1;
    const std::string directions =
        wrapped()   ? fmt::format("in lines of {}", page::grouped(map_.columns))
        : last == 1 ? "axis 0 down, axis 1 across"
                    : fmt::format("axes 0 to {} down, axis {} across", last - 1, last);
    return svg + Markup::of(R"(<text y="-8">{}; a cell is {} × {}</text>)", directions,
                            page::grouped(map_.cell_rows), page::grouped(map_.cell_columns));
  }

  Markup legend() const {
    Markup entries = ramp(mismatching_, "m", "Mismatch") + ramp(matching_, "d", "Match");
    if (std::ranges::any_of(map_.cells, [this](const auto& cell) { return unmeasured(cell); })) {
      entries += page::swatch("ink", "Mismatch with no finite error, such as NaN");
    }
    return entries + page::swatch("blank", "Equal");
  }

  const ArrayComparison& array_;
  const ErrorMap& map_;
  const Shape& shape_;
  std::uint64_t cells_down_;
  double height_;
  Scale matching_;
  Scale mismatching_;
};

}  // namespace

Markup draw_map(const ArrayComparison& array) {
  return array.map.cells.empty() ? Markup() : MapChart(array).draw();
}

Markup map_style() {
  // Muted blues against strong oranges: the faintest mismatch stands out from any match.
  return Markup::of(R"(.blank{{fill:var(--panel);stroke:var(--line)}}
.cells{{shape-rendering:crispEdges}}.cells rect{{fill:transparent}}
.map circle{{fill:none;stroke:var(--ink);stroke-width:1.5}}
.d0{{fill:#dbe9f6}}.d1{{fill:#c4dbef}}.d2{{fill:#abcbe7}}.d3{{fill:#90b9de}}.d4{{fill:#74a6d3}}.d5{{fill:#5892c7}}
.m0{{fill:#fdb43c}}.m1{{fill:#f99825}}.m2{{fill:#ef7a15}}.m3{{fill:#de5c0c}}.m4{{fill:#c54208}}.m5{{fill:#a32c06}}
@media(prefers-color-scheme:dark){{
.d0{{fill:#1c3149}}.d1{{fill:#213e5d}}.d2{{fill:#264b72}}.d3{{fill:#2c5988}}.d4{{fill:#33689e}}.d5{{fill:#3b78b5}}
.m0{{fill:#b8480f}}.m1{{fill:#d05c12}}.m2{{fill:#e67318}}.m3{{fill:#f58c24}}.m4{{fill:#fca636}}.m5{{fill:#ffc04d}}}}
)");
}

}  // namespace shardwise::charts
