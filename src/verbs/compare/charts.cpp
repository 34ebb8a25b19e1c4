#include "verbs/compare/charts.hpp"

#include <fmt/ranges.h>

#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>
#include <map>
#include <numbers>
#include <optional>
#include <set>
#include <vector>

#include "base/arithmetic.hpp"
#include "report/chart.hpp"
#include "report/document.hpp"

namespace shardwise::chart {
namespace {

using doc::figure;
using doc::grouped;

constexpr double height = 180;
constexpr int most_labels = 5;
constexpr double bits_per_decade = std::numbers::ln10 / std::numbers::ln2;

double real(std::uint64_t count) { return static_cast<double>(count); }
bool has_logarithm(double value) { return value > 0 && std::isfinite(value); }
int floor_int(double value) { return static_cast<int>(std::floor(value)); }
int ceil_int(double value) { return static_cast<int>(std::ceil(value)); }

std::string power_of_ten(int exponent) {
  return exponent >= -2 && exponent <= 3 ? fmt::format("{:g}", std::pow(10.0, exponent))
                                         : fmt::format("1e{}", exponent);
}

/// A few evenly spaced whole numbers from `low` to `high`.
std::vector<int> ticks(int low, int high) {
  const int step = (high - low) / most_labels + 1;
  std::vector<int> chosen;
  for (int at = low; at <= high; ++at) {
    if (at % step == 0) chosen.push_back(at);
  }
  return chosen;
}

/// A logarithmic vertical axis. It starts a little under 10**low, so that such a bar has a height.
struct Decades {
  int low = 0;
  int high = 0;

  double y(double exponent) const { return height * (high - exponent) / (high - low + 0.3); }
  double y_of(double value) const { return std::clamp(y(std::log10(value)), 0.0, height); }

  Markup grid() const {
    Markup svg = horizontal_line("grid", height);
    for (const int tick : ticks(low, high)) {
      svg += horizontal_line("grid", y(tick)) + y_label(y(tick), power_of_ten(tick));
    }
    return svg;
  }
};

Markup bar(std::string_view css_class, double x, double width, double top, std::string_view tip) {
  return Markup::of(
      R"(<rect class="{}" x="{:.3f}%" width="{:.3f}%" y="{:.1f}" height="{:.1f}"><title>{}</title></rect>)",
      css_class, x, width, top, height - top, tip);
}

std::string counted(std::uint64_t count, std::string_view noun) {
  return fmt::format("{} {}{}", grouped(count), noun, count == 1 ? "" : "s");
}

/// The errors in [2**from, 2**to). As in ErrorBin, the first and the last range are unbounded.
std::string error_range(int from, int to) {
  using Limits = std::numeric_limits<double>;
  const auto edge = [](int exponent) {
    return figure(exponent < Limits::max_exponent ? std::ldexp(1.0, exponent) : Limits::max());
  };
  if (from < Limits::min_exponent - 1) return "below " + edge(to);
  if (to >= Limits::max_exponent) return edge(from) + " or more";
  return fmt::format("{} to {}", edge(from), edge(to));
}

/// A histogram's bars, from 2**low up, each of `merged` bins. The range includes the limit, and is
/// wide enough for two powers of ten as labels.
struct Bars {
  int low = 0;
  int merged = 1;
  std::vector<std::uint64_t> counts{};

  explicit Bars(const Histogram& histogram) {
    constexpr int fewest = 8;
    constexpr int most = 48;
    if (histogram.bins.empty()) return;
    low = histogram.bins.front().exponent;
    int high = histogram.bins.back().exponent;
    if (has_logarithm(histogram.limit.value)) {
      low = std::min(low, std::ilogb(histogram.limit.value) - 1);
      high = std::max(high, std::ilogb(histogram.limit.value) + 1);
    }
    const int padding = std::max(0, fewest - (high - low)) / 2;
    low -= padding;
    high += padding;
    merged = (high - low) / most + 1;
    counts.resize(index(high) + 1);
    for (const ErrorBin& bin : histogram.bins) counts.at(index(bin.exponent)) += bin.count;
  }

  std::size_t index(int exponent) const {
    return static_cast<std::size_t>((exponent - low) / merged);
  }
  int edge(std::size_t bar) const { return low + merged * static_cast<int>(bar); }
};

/// 1, 2 or 5 times a power of ten.
std::size_t round_step(std::size_t count) {
  for (std::size_t power = 1;; power *= 10) {
    for (const std::size_t step : {power, 2 * power, 5 * power}) {
      if (count / step < most_labels) return step;
    }
  }
}

std::vector<Profile::Tick> ticks_with_room(const Profile& profile) {
  std::vector<Profile::Tick> kept;
  if (profile.ticks.empty()) {
    for (std::size_t at = 0; at < profile.count; at += round_step(profile.count - 1)) {
      kept.push_back({at, at});
    }
    return kept;
  }
  constexpr std::size_t most_ticks = 13;
  const std::size_t step = round_step(profile.ticks.size() * most_labels / most_ticks);
  for (const Profile::Tick& tick : profile.ticks) {
    const bool has_room = kept.empty() || tick.at - kept.back().at >= profile.count / most_ticks;
    if (has_room && tick.number % step == 0) kept.push_back(tick);
  }
  if (kept.empty()) kept.push_back(profile.ticks.front());
  return kept;
}

/// Points down at a bar, from above the chart.
Markup pointer(double x, std::string_view text) {
  const bool is_left = x < 50;
  return Markup::of(
      R"(<g class="pointer">{}<text x="{:.2f}%" y="-9" dx="{}" text-anchor="{}">{}</text></g>)",
      centred_text(x, -8, "▼"), x, is_left ? 8 : -8, is_left ? "start" : "end", text);
}

std::string_view colour_of(const Profile::Point& point) {
  if (!has_logarithm(point.error)) return "ink";
  return point.failed ? "bad" : "good";
}

Markup profile_legend(const Profile& profile, const std::set<std::string_view>& colours,
                      std::size_t merged) {
  Markup legend;
  if (colours.contains("good")) legend += swatch("good", "within the limits");
  if (colours.contains("bad")) legend += swatch("bad", "over a limit");
  if (colours.contains("ink"))
    legend += swatch("ink", "fails with no finite figure, as on NaN or shape");
  if (!profile.across.empty()) {
    legend += Markup::of("<span>Across: {}.</span>", doc::shortened(profile.across));
  }
  if (merged > 1) {
    legend +=
        Markup::of("<span>Each bar is the worst of {}.</span>", counted(merged, profile.noun));
  }
  return legend;
}

constexpr int shades = 6;
constexpr std::size_t most_tooltips = 128;
constexpr std::size_t most_rings = 8;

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
  const std::string largest = figure(scale.largest);
  if (scale.smallest == scale.largest) {
    return swatch(fmt::format("{}{}", prefix, shades - 1), fmt::format("{}: {}", meaning, largest));
  }
  constexpr int width = 10;
  Markup boxes;
  for (int shade = 0; shade < shades; ++shade) {
    boxes += Markup::of(R"(<rect class="{}{}" x="{}" width="{}" height="11"/>)", prefix, shade,
                        shade * width, width);
  }
  return Markup::of(R"(<span>{}: {}<svg width="{}" height="11">{}</svg>{} (log)</span>)", meaning,
                    figure(scale.smallest), shades * width, boxes, largest);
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
    return frame("map", "Where the errors lie", height_, svg, legend());
  }

 private:
  /// A cell's finite errors say nothing about its mismatches if those are all NaN or infinite.
  bool unmeasured(const ErrorMap::Cell& cell) const {
    return cell.mismatches > 0 &&
           (cell.max_abs == 0 || array_.nonfinite_mismatches == array_.mismatches);
  }

  /// Beside a baseline, errors can fail together, so no cell of such an array is shown as a match.
  bool is_unjudged() const { return array_.noise && !array_.passed; }

  /// The CSS class, which is empty where the two sides are equal.
  std::string colour(const ErrorMap::Cell& cell) const {
    if (unmeasured(cell)) return "ink";
    if (cell.max_abs == 0) return "";
    return cell.mismatches > 0
               ? fmt::format("m{}", mismatching_.shade(cell.max_abs))
               : fmt::format("{}{}", is_unjudged() ? "n" : "d", matching_.shade(cell.max_abs));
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
    std::string text = fmt::format("{}{}: {} mismatch{}", first, first == last ? "" : " to " + last,
                                   grouped(cell.mismatches), cell.mismatches == 1 ? "" : "es");
    if (cell.max_abs > 0) text += ", largest finite error " + figure(cell.max_abs);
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

  /// A lone cell of a few pixels is easily missed, so if there are few, each gets a ring.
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
      svg += x_label(x(real(column) + 0.5), height_,
                     fmt::format("{}{}", wrapped() && map_.rows > 1 ? "+" : "", column));
    }
    const std::uint64_t row_step = cells_down_ < 4 ? map_.cell_rows : step(map_.rows);
    for (std::uint64_t row = 0; row < map_.rows; row += row_step) {
      svg += y_label(y(real(row) + 0.5),
                     wrapped() ? std::to_string(row * map_.columns) : leading_index(row));
    }
    const std::size_t last = shape_.size() - 1;
    const std::string directions =
        wrapped()   ? fmt::format("in lines of {}", grouped(map_.columns))
        : last == 1 ? "axis 0 down, axis 1 across"
                    : fmt::format("axes 0 to {} down, axis {} across", last - 1, last);
    return svg + Markup::of(R"(<text y="-8">{}; a cell is {} × {}</text>)", directions,
                            grouped(map_.cell_rows), grouped(map_.cell_columns));
  }

  Markup legend() const {
    Markup entries =
        ramp(mismatching_, "m", "Mismatch") +
        (is_unjudged() ? ramp(matching_, "n", "Error") : ramp(matching_, "d", "Match"));
    if (std::ranges::any_of(map_.cells, [this](const auto& cell) { return unmeasured(cell); })) {
      entries += swatch("ink", "Mismatch with no finite error, such as NaN");
    }
    return entries + swatch("blank", "Equal");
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

Markup draw(const Histogram& histogram) {
  const Bars bars(histogram);
  std::uint64_t tallest = std::max(histogram.equal, histogram.nonfinite);
  for (const std::uint64_t count : bars.counts) tallest = std::max(tallest, count);
  if (tallest == 0) return {};

  const Decades axis{0, std::max(1, ceil_int(std::log10(real(tallest))))};
  Markup svg = axis.grid();
  const auto add_bar = [&](std::string_view css_class, double x, double width, std::uint64_t count,
                           std::string_view what) {
    if (count == 0) return;
    svg += bar(css_class, x, width, axis.y_of(real(count)),
               fmt::format("{}: {}", what, counted(count, histogram.noun)));
  };

  // Zero and NaN have no place on a logarithmic axis, so they stand apart at its ends.
  add_bar("blank", 1, 5, histogram.equal, "equal");
  svg += x_label(3.5, height, "0");
  Markup legend = swatch("blank", grouped(histogram.equal) + " equal");
  std::uint64_t differing = 0;
  for (const std::uint64_t count : bars.counts) differing += count;
  // Size alone does not say whether an error matches.
  legend += swatch("plain", grouped(differing) + " with an error");
  if (histogram.nonfinite > 0) {
    add_bar("ink", 94, 5, histogram.nonfinite, "NaN or infinite");
    svg += x_label(96.5, height, "NaN, ∞");
    legend += swatch("ink", grouped(histogram.nonfinite) + " NaN or infinite");
  }

  if (!bars.counts.empty()) {
    constexpr double left = 13;
    const double right = histogram.nonfinite > 0 ? 82 : 100;
    const int end = bars.edge(bars.counts.size());
    const auto x = [&](double exponent) {
      return left + (right - left) * (exponent - bars.low) / (end - bars.low);
    };
    for (std::size_t i = 0; i < bars.counts.size(); ++i) {
      const int from = bars.edge(i);
      const int to = bars.edge(i + 1);
      add_bar("plain", x(from), 0.9 * (x(to) - x(from)), bars.counts[i], error_range(from, to));
    }
    for (const int tick :
         ticks(ceil_int(bars.low / bits_per_decade), floor_int(end / bits_per_decade))) {
      svg += x_label(x(tick * bits_per_decade), height, power_of_ten(tick));
    }
    if (const auto& [name, value] = histogram.limit; has_logarithm(value)) {
      const double at = x(std::log2(value));
      svg += vertical_line("limit", at, -4, height) +
             // Near the right edge, the label would stick out of a narrow page.
             centred_text(std::min(at, 80.0), -8, fmt::format("{} {}", name, figure(value)));
    }
  }
  return frame("histogram", histogram.caption, height, svg, legend);
}

Markup draw(const Profile& profile) {
  if (profile.count == 0) return {};
  const std::size_t merged = divide_up(profile.count, profile.most_bars);
  std::vector<Profile::Point> worst(divide_up(profile.count, merged));
  std::optional<std::size_t> first_failure;
  for (std::size_t i = 0; i < profile.count; ++i) {
    const Profile::Point point = profile.point(i);
    if (point.failed && !first_failure) first_failure = i;
    Profile::Point& kept = worst[i / merged];
    if (std::pair(point.failed, point.error) > std::pair(kept.failed, kept.error)) kept = point;
  }

  if (std::ranges::none_of(worst, [](const auto& p) { return p.failed || p.error > 0; })) return {};
  std::vector<double> sizes{profile.limit.value};
  for (const Profile::Point& point : worst) sizes.push_back(point.error);
  std::erase_if(sizes, [](double size) { return !has_logarithm(size); });
  if (sizes.empty()) sizes.push_back(1);
  const auto [smallest, largest] = std::ranges::minmax(sizes);
  const int low = floor_int(std::log10(smallest));
  const Decades axis{low, std::max(low + 1, ceil_int(std::log10(largest)))};

  Markup svg = axis.grid();
  const auto x = [&](std::size_t at) { return 100 * real(at) / real(profile.count); };
  const double slot = x(merged);
  // Gaps between very thin bars would show as stripes.
  const double width = std::min((worst.size() > 100 ? 1.02 : 0.85) * slot, 6.0);
  // Drawn last, since a bar may be thinner than a pixel.
  Markup failures;
  std::set<std::string_view> colours;
  for (std::size_t i = 0; i < worst.size(); ++i) {
    const auto& [error, failed, name] = worst[i];
    if (error == 0 && !failed) continue;
    const bool measured = has_logarithm(error);
    const std::string_view colour = colour_of(worst[i]);
    colours.insert(colour);
    const std::size_t first = i * merged;
    const std::string place =
        merged == 1 ? fmt::format("{} {}", profile.noun, grouped(first))
                    : fmt::format("worst of {}s {} to {}", profile.noun, grouped(first),
                                  grouped(std::min(first + merged, profile.count) - 1));
    (failed ? failures : svg) +=
        bar(colour, x(first) + (slot - width) / 2, width, measured ? axis.y_of(error) : 0,
            fmt::format("{}: {} ({})", doc::shortened(name), measured ? figure(error) : "fails",
                        place));
  }
  svg += failures;
  for (const auto& [at, number] : ticks_with_room(profile)) {
    svg += x_label(x(at) + x(1) / 2, height, grouped(number));
  }
  if (first_failure && profile.marks_first_failure) {
    svg += pointer(x(*first_failure / merged * merged) + slot / 2, "first failure");
  }
  if (const auto& [name, value] = profile.limit; has_logarithm(value)) {
    svg += horizontal_line("limit", axis.y_of(value)) +
           Markup::of(R"(<text x="4" y="{:.1f}">{} {}</text>)", axis.y_of(value) - 5, name,
                      figure(value));
  }

  return frame("profile", profile.caption, height, svg, profile_legend(profile, colours, merged));
}

Markup draw_map(const ArrayComparison& array) {
  return array.map.cells.empty() ? Markup() : MapChart(array).draw();
}

}  // namespace shardwise::chart
