#pragma once

#include <cstdint>
#include <functional>
#include <span>
#include <string>
#include <string_view>

#include "report/markup.hpp"
#include "shardwise/compare.hpp"

// The charts of error sizes that the two pages share. Their size does not grow with the data.

namespace shardwise::charts {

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

/// The error of each of a sequence of things. Neighbours share a bar, which shows the worst of
/// them.
struct Profile {
  struct Point {
    double error = 0;
    bool failed = false;
    std::string_view name{};
  };

  std::string_view caption;
  std::string_view noun;
  std::size_t count = 0;
  std::function<Point(std::size_t)> point;
  Limit limit{};
};
/// Nothing if no point has an error or has failed.
Markup draw(const Profile& profile);

}  // namespace shardwise::charts
