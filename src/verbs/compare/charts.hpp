#pragma once

#include <cstdint>
#include <functional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "report/markup.hpp"
#include "shardwise/compare.hpp"

// Charts of errors, for `compare` and `parity`. Their size does not grow with the data.

namespace shardwise::chart {

/// Drawn as a dashed line, if it is positive and finite.
struct Limit {
  std::string_view name{};
  double value = 0;
};

struct Histogram {
  std::string_view caption;
  /// What is counted, in the singular.
  std::string_view noun;
  std::uint64_t equal = 0;
  /// In ascending order.
  std::span<const ErrorBin> bins{};
  std::uint64_t nonfinite = 0;
  Limit limit{};
};
Markup draw(const Histogram& histogram);

/// The errors of a sequence. If it is long, neighbours share a bar, which shows their worst.
struct Profile {
  struct Point {
    double error = 0;
    bool failed = false;
    std::string_view name{};
  };
  /// A number to stand under a point.
  struct Tick {
    std::size_t at = 0;
    std::uint64_t number = 0;
  };

  std::string_view caption;
  std::string_view noun;
  std::size_t count = 0;
  std::function<Point(std::size_t)> point;
  Limit limit{};
  std::size_t most_bars = 160;
  bool marks_first_failure = false;
  /// What the numbers along the bottom are. Without `ticks`, they are the points' positions.
  std::string across{};
  /// In order. Some are left out if there is no room.
  std::vector<Tick> ticks{};
};
/// Nothing if no point has an error or has failed.
Markup draw(const Profile& profile);

/// The profile of a comparison's arrays, by noise ratio if it has a baseline and otherwise by
/// relative RMS error. Nothing if there are only a few.
Markup draw_layers(const Comparison& comparison);

/// Where in the array the errors lie. Nothing if it has no map.
Markup draw_map(const ArrayComparison& array);

}  // namespace shardwise::chart
