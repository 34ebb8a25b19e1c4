#include "verbs/compare/charts.hpp"

#include <algorithm>
#include <cmath>
#include <limits>
#include <numbers>
#include <vector>

#include "base/arithmetic.hpp"
#include "report/page.hpp"
#include "verbs/compare/wording.hpp"

namespace shardwise::charts {
namespace {

constexpr double height = 180;
constexpr int most_labels = 5;
constexpr double bits_per_decade = std::numbers::ln10 / std::numbers::ln2;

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
    const auto line = [](double at) {
      return Markup::of(R"(<line class="grid" x2="100%" y1="{0:.1f}" y2="{0:.1f}"/>)", at);
    };
    Markup svg = line(height);
    for (const int tick : ticks(low, high)) {
      svg += line(y(tick)) + page::y_label(y(tick), power_of_ten(tick));
    }
    return svg;
  }
};

Markup bar(std::string_view css_class, double x, double width, double top, std::string_view tip) {
  return Markup::of(
      R"(<rect class="{}" x="{:.2f}%" width="{:.2f}%" y="{:.1f}" height="{:.1f}"><title>{}</title></rect>)",
      css_class, x, width, top, height - top, tip);
}

std::string counted(std::uint64_t count, std::string_view noun) {
  return fmt::format("{} {}{}", page::grouped(count), noun, count == 1 ? "" : "s");
}

/// The errors in [2**from, 2**to), of which the ends are open as those of ErrorBin are.
std::string error_range(int from, int to) {
  using Limits = std::numeric_limits<double>;
  const auto edge = [](int exponent) {
    return wording::figure(exponent < Limits::max_exponent ? std::ldexp(1.0, exponent)
                                                           : Limits::max());
  };
  if (from < Limits::min_exponent - 1) return "below " + edge(to);
  if (to >= Limits::max_exponent) return edge(from) + " or more";
  return fmt::format("{} to {}", edge(from), edge(to));
}

/// The bins from 2**low up, `merged` to a bar, with room for the limit and for two decimal labels.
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

}  // namespace

Markup draw(const Histogram& histogram) {
  const Bars bars(histogram);
  std::uint64_t tallest = std::max(histogram.equal, histogram.nonfinite);
  for (const std::uint64_t count : bars.counts) tallest = std::max(tallest, count);
  if (tallest == 0) return {};

  const Decades axis{0, std::max(1, ceil_int(std::log10(static_cast<double>(tallest))))};
  Markup svg = axis.grid();
  const auto add_bar = [&](std::string_view css_class, double x, double width, std::uint64_t count,
                           std::string_view what) {
    if (count == 0) return;
    svg += bar(css_class, x, width, axis.y_of(static_cast<double>(count)),
               fmt::format("{}: {}", what, counted(count, histogram.noun)));
  };

  // Zero and NaN have no place on a logarithmic axis, so they stand apart at its ends.
  add_bar("plain", 1, 5, histogram.equal, "equal");
  svg += page::x_label(3.5, height, "0");
  Markup legend = page::swatch("plain", page::grouped(histogram.equal) + " equal");
  std::uint64_t differing = 0;
  for (const std::uint64_t count : bars.counts) differing += count;
  legend += page::swatch("good", page::grouped(differing) + " with an error");
  if (histogram.nonfinite > 0) {
    add_bar("ink", 94, 5, histogram.nonfinite, "NaN or infinite");
    svg += page::x_label(96.5, height, "NaN, ∞");
    legend += page::swatch("ink", page::grouped(histogram.nonfinite) + " NaN or infinite");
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
      add_bar("good", x(from), 0.9 * (x(to) - x(from)), bars.counts[i], error_range(from, to));
    }
    for (const int tick :
         ticks(ceil_int(bars.low / bits_per_decade), floor_int(end / bits_per_decade))) {
      svg += page::x_label(x(tick * bits_per_decade), height, power_of_ten(tick));
    }
    if (const auto& [name, value] = histogram.limit; has_logarithm(value)) {
      svg += Markup::of(R"(<line class="limit" x1="{0:.2f}%" x2="{0:.2f}%" y1="-4" y2="{1}"/>)"
                        R"(<text x="{0:.2f}%" y="-8" text-anchor="middle">{2} {3}</text>)",
                        x(std::log2(value)), height, name, wording::figure(value));
    }
  }
  return page::chart("histogram", histogram.caption, height, svg, legend);
}

Markup draw(const Profile& profile) {
  constexpr std::size_t most_bars = 160;
  if (profile.count == 0) return {};
  const std::size_t merged = divide_up(profile.count, most_bars);
  std::vector<Profile::Point> worst(divide_up(profile.count, merged));
  for (std::size_t i = 0; i < profile.count; ++i) {
    const Profile::Point point = profile.point(i);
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
  const auto x = [&](std::size_t at) {
    return 100 * static_cast<double>(at) / static_cast<double>(profile.count);
  };
  const double slot = x(merged);
  const double width = std::min(0.85 * slot, 6.0);
  bool any_unmeasured = false;
  for (std::size_t i = 0; i < worst.size(); ++i) {
    const auto& [error, failed, name] = worst[i];
    if (error == 0 && !failed) continue;
    const bool measured = has_logarithm(error);
    any_unmeasured |= !measured;
    const std::size_t first = i * merged;
    const std::string place =
        merged == 1 ? fmt::format("{} {}", profile.noun, page::grouped(first))
                    : fmt::format("worst of {}s {} to {}", profile.noun, page::grouped(first),
                                  page::grouped(std::min(first + merged, profile.count) - 1));
    svg += bar(!measured ? "ink"
               : failed  ? "bad"
                         : "good",
               x(first) + (slot - width) / 2, width, measured ? axis.y_of(error) : 0,
               fmt::format("{}: {} ({})", page::shortened(name),
                           measured ? wording::figure(error) : "fails", place));
  }
  for (std::size_t at = 0; at < profile.count; at += round_step(profile.count - 1)) {
    svg += page::x_label(x(at) + x(1) / 2, height, page::grouped(at));
  }
  if (const auto& [name, value] = profile.limit; has_logarithm(value)) {
    svg += Markup::of(R"(<line class="limit" x2="100%" y1="{0:.1f}" y2="{0:.1f}"/>)"
                      R"(<text x="4" y="{1:.1f}">{2} {3}</text>)",
                      axis.y_of(value), axis.y_of(value) - 5, name, wording::figure(value));
  }

  Markup legend;
  if (std::ranges::any_of(worst, &Profile::Point::failed)) {
    legend = page::swatch("good", "within the limit") + page::swatch("bad", "over it");
  }
  if (any_unmeasured) legend += page::swatch("ink", "fails otherwise, as on NaN or shape");
  if (merged > 1) {
    legend +=
        Markup::of("<span>Each bar is the worst of {}.</span>", counted(merged, profile.noun));
  }
  return page::chart("profile", profile.caption, height, svg, legend);
}

}  // namespace shardwise::charts
