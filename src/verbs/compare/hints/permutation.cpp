// Each row is projected on a few random directions. Rows that are close stay close, so an actual
// row's partner is its nearest neighbour among the expected rows' projections.

#include "verbs/compare/hints/permutation.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <map>
#include <mutex>
#include <random>

#include "shardwise/views.hpp"
#include "verbs/tiles.hpp"

namespace shardwise {
namespace {

using Projection = std::array<double, 4>;

struct RowSketch {
  Projection at{};
  double squares = 0;

  [[nodiscard]] double squared_distance(const RowSketch& other) const {
    double sum = 0;
    for (std::size_t k = 0; k < at.size(); ++k)
      sum += (at[k] - other.at[k]) * (at[k] - other.at[k]);
    return sum;
  }
};

/// Weights from -1 to 1 for each column. Wider rows go through them again.
std::vector<Projection> random_directions(std::uint64_t width) {
  std::mt19937_64 random;  // NOLINT(cert-msc32-c,cert-msc51-cpp): the same hints on every run
  std::vector<Projection> directions(std::min<std::uint64_t>(width, 4093));
  for (Projection& weights : directions) {
    for (double& weight : weights) weight = static_cast<double>(random()) * 0x1p-63 - 1;
  }
  return directions;
}

std::vector<RowSketch> sketch_rows(const Array& array, const Execution& execution) {
  const Array wide = cast(array, Scalar::float64, Overflow::allow);
  const std::uint64_t width = wide.impl().row_elements();
  const auto directions = random_directions(width);
  std::vector<RowSketch> sketches(wide.spec().rows());
  std::mutex mutex;
  const auto add_tile = [&](ElementRange range, const Task& task) {
    const Tile tile(wide.impl(), range, task);
    const auto* value = reinterpret_cast<const double*>(tile.bytes().data());
    const std::uint64_t first_row = range.begin / width;
    std::vector<RowSketch> parts(divide_up(range.end, width) - first_row);
    for (std::uint64_t at = range.begin; at < range.end;) {
      RowSketch part;
      const std::uint64_t row = at / width;
      std::size_t column = at % width % directions.size();
      for (const std::uint64_t end = std::min(range.end, (row + 1) * width); at < end; ++at) {
        const double x = std::isfinite(*value) ? *value : 0;
        for (std::size_t k = 0; k < part.at.size(); ++k) part.at[k] += x * directions[column][k];
        part.squares += x * x;
        ++value;
        if (++column == directions.size()) column = 0;
      }
      parts[row - first_row] = part;
    }
    const std::lock_guard lock(mutex);
    for (std::size_t i = 0; i < parts.size(); ++i) {
      RowSketch& whole = sketches[first_row + i];
      std::ranges::transform(whole.at, parts[i].at, whole.at.begin(), std::plus());
      whole.squares += parts[i].squares;
    }
  };
  for_each_tile(wide.spec(), wide.impl().access(wide.impl().all()), streaming_tiles, execution,
                "looking for causes", add_tile);
  return sketches;
}

std::optional<std::vector<std::uint64_t>> pair_sketches(const std::vector<RowSketch>& actual,
                                                        const std::vector<RowSketch>& expected,
                                                        double rtol, double row_atol) {
  const auto is_finite = [](const RowSketch& row) { return std::isfinite(row.squares); };
  if (!std::ranges::all_of(actual, is_finite) || !std::ranges::all_of(expected, is_finite))
    return std::nullopt;
  const auto stays = [&](std::size_t row) { return actual[row].at == expected[row].at; };
  std::vector<std::uint64_t> order(actual.size());
  std::multimap<double, std::uint64_t> unused;
  for (std::size_t row = 0; row < order.size(); ++row) {
    order[row] = row;
    if (!stays(row)) unused.emplace(expected[row].at[0], row);
  }
  // Under a wide tolerance every row is near every other, and the search would be quadratic.
  std::uint64_t steps_left = 100 * order.size() + 10'000'000;
  for (std::size_t row = 0; row < order.size(); ++row) {
    if (stays(row)) continue;
    const RowSketch& own = actual[row];
    const double reach = 8 * ((rtol + 1e-12) * std::sqrt(own.squares) + row_atol);
    double least = std::nextafter(reach * reach, HUGE_VAL);
    auto best = unused.end();
    const auto is_within_reach = [&](auto place) {
      const double gap = place->first - own.at[0];
      if (gap * gap >= least || steps_left == 0) return false;
      --steps_left;
      if (const double distance = own.squared_distance(expected[place->second]); distance < least) {
        least = distance;
        best = place;
      }
      return true;
    };
    const auto start = unused.lower_bound(own.at[0]);
    for (auto up = start; up != unused.end() && is_within_reach(up);) ++up;
    for (auto down = start; down != unused.begin();) {
      if (!is_within_reach(--down)) break;
    }
    if (best == unused.end()) return std::nullopt;
    order[row] = best->second;
    unused.erase(best);
  }
  return order;
}

}  // namespace

std::optional<std::vector<std::uint64_t>> guess_row_order(const Array& actual,
                                                          const Array& expected,
                                                          const Tolerance& tolerance,
                                                          const Execution& execution) {
  const auto width = static_cast<double>(actual.impl().row_elements());
  auto order =
      pair_sketches(sketch_rows(actual, execution), sketch_rows(expected, execution),
                    tolerance.rtol.value_or(0), tolerance.atol.value_or(0) * std::sqrt(width));
  return order && !std::ranges::is_sorted(*order) ? order : std::nullopt;
}

}  // namespace shardwise
