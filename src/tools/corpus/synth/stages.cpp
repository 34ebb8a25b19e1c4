#include "tools/corpus/synth/stages.hpp"

#include <algorithm>
#include <cmath>

#include "tools/corpus/synth/families/parts.hpp"
#include "tools/corpus/synth/moments.hpp"

namespace shardwise::corpus {
namespace {

void modulate(const Row& row) {
  const auto gap = static_cast<std::size_t>(row.log_uniform("modulation_steps"));
  std::vector<double> knots(row.values.size() / gap + 2);
  row.draws.normal(row.uniform("modulation"), knots);
  row.draws.exp(knots);
  standardise(row.values);
  for (std::size_t i = 0, start = 0; start < row.values.size(); ++i, start += gap) {
    const auto count = static_cast<int>(std::min(gap, row.values.size() - start));
    const double first = knots[i];
    const double step = (knots[i + 1] - first) / static_cast<double>(gap);
    for (int j = 0; j < count; ++j) row.values[start + j] *= first + step * j;
  }
  row.note("; ", "modulated({})", gap);
}

void make_positive(const Row& row) {
  const double rate = row.uniform("positive_rate");
  exponentiate(row, rate, 5, row.values);
  row.note("; ", "positive({:.2g})", rate);
}

void add_observed_outliers(const Row& row) {
  const RowBuffer changes(row.values.size() - 1);
  for (std::size_t t = 0; t < changes.size(); ++t) changes[t] = row.values[t + 1] - row.values[t];
  const double unit = moments<double>(changes).deviation;
  const std::vector<std::size_t> steps = row.events(row.log_uniform("outlier_rate"));
  std::vector<double> sizes(steps.size());
  row.draws.normal(unit * row.uniform("outlier_size"), sizes);
  const bool is_upward = happens(row.draws, 0.5);
  for (std::size_t i = 0; i < steps.size(); ++i)
    row.values[steps[i]] += is_upward ? std::abs(sizes[i]) : sizes[i];
  row.note("; ", "{}outliers({})", is_upward ? "upward " : "", steps.size());
}

/// Wilson and Hilferty's approximation, from a normal draw. It has a mean of 1.
double gamma_from_normal(double normal, double spread) {
  const double root = std::max(0.0, 1 - spread * spread + spread * normal);
  return root * root * root;
}

void make_counts(const Row& row) {
  // From here on, a normal draw with a correction for the skew stands for a Poisson one.
  constexpr double least_large_mean = 10;
  // So that few counts reach the largest.
  constexpr double highest_mean = 400;
  const std::size_t length = row.values.size();
  const double rate = row.uniform("count_rate");
  exponentiate(row, rate, 4, row.values);
  const double usual =
      std::min(row.log_uniform("count_mean"), highest_mean / std::ranges::max(row.values));
  const double spread = 1 / (3 * std::sqrt(row.log_uniform("count_shape")));
  const RowBuffer normals(2 * length);
  row.draws.normal(1, normals);
  const std::span<double> chances_of_zero = normals.first(length);
  for (std::size_t t = 0; t < length; ++t) {
    row.values[t] *= usual * gamma_from_normal(normals[t], spread);
    chances_of_zero[t] = -row.values[t];
  }
  row.draws.exp(chances_of_zero);

  QuickDraws quick(row.draws);
  for (std::size_t t = 0; t < length; ++t) {
    const double mean = row.values[t];
    int count = 0;
    if (mean < least_large_mean) {
      double chance_of_count = chances_of_zero[t];
      for (double left = quick.uniform(); left > chance_of_count && count < 64;) {
        left -= chance_of_count;
        chance_of_count *= mean / ++count;
      }
    } else {
      const double z = normals[length + t];
      const double near = mean + std::sqrt(mean) * z + (z * z - 1) / 6;
      count = static_cast<int>(std::clamp(near + 0.5, 0.0, largest_count));
    }
    row.values[t] = count;
  }
  row.note("; ", "counts({:.3g})", usual);
}

void censor(const Row& row) {
  standardise(row.values);
  const double distance = row.uniform("censoring");
  const bool has_floor = row.happens("floor_probability");
  // A floor is most often zero, as for rain or solar power.
  for (double& value : row.values)
    value = has_floor ? std::max(value + distance, 0.0) : std::min(value, distance);
  row.note("; ", "{}({:.2g})", has_floor ? "floor" : "ceiling", distance);
}

void hold(const Row& row) {
  const auto [fewest, most] = row.setting("hold_steps");
  const std::uint64_t steps =
      draw(row.draws, Counts{static_cast<std::uint64_t>(fewest), static_cast<std::uint64_t>(most)});
  for (std::size_t start = 0; start < row.values.size(); start += steps) {
    const auto run = row.values.subspan(start, std::min(steps, row.values.size() - start));
    std::ranges::fill(run.subspan(1), run.front());
  }
  row.note("; ", "held({})", steps);
}

void round_off(const Row& row) {
  const double share = row.log_uniform("rounding");
  const double unit = share * moments<double>(row.values).deviation;
  if (unit > 0) {
    for (double& value : row.values) value = std::floor(value / unit + 0.5) * unit;
  }
  row.note("; ", "rounded({:.2g})", share);
}

void lift(const Row& row) {
  standardise(row.values);
  const double height = row.log_uniform("lift");
  const double offset = height - std::ranges::min(row.values);
  for (double& value : row.values) value += offset;
  row.note("; ", "lifted({:.3g})", height);
}

}  // namespace

std::vector<Setting> stage_settings() {
  return {chance("modulation_probability", 0), ranged("modulation", 0.1, 0.5, {0, 2}),
          ranged("modulation_steps", 32, 512, limits::steps), chance("positive_probability", 0),
          ranged("positive_rate", 0.2, 1, {1e-3, 5}), chance("outlier_probability", 0),
          ranged("outlier_rate", 0.002, 0.03, limits::rate),
          ranged("outlier_size", 2, 8, {0, 1000}), chance("count_probability", 0),
          ranged("count_mean", 0.1, 100, {1e-3, 400}), ranged("count_rate", 0.3, 1.2, {0, 5}),
          ranged("count_shape", 1, 100, {1, 1e6}), chance("censoring_probability", 0),
          ranged("censoring", 0, 1.5, {0, 10}), chance("floor_probability", 0.7),
          chance("hold_probability", 0), ranged("hold_steps", 2, 8, limits::steps),
          chance("rounding_probability", 0), ranged("rounding", 0.05, 0.5, {1e-3, 10}),
          chance("lift_probability", 0),
          // Rows are float32, which beyond this would hold fewer digits of a change than float16.
          ranged("lift", 0.1, 300, {0.01, 4000})};
}

void observe(const Row& row) {
  if (row.happens("modulation_probability")) modulate(row);
  if (row.happens("positive_probability")) make_positive(row);
  if (row.happens("outlier_probability")) add_observed_outliers(row);
  if (row.happens("count_probability")) return make_counts(row);
  if (row.happens("censoring_probability")) censor(row);
  if (row.happens("hold_probability")) hold(row);
  if (row.happens("rounding_probability")) round_off(row);
  if (row.happens("lift_probability")) lift(row);
}

}  // namespace shardwise::corpus
