// Exponential smoothing: each step's error moves a level, a damped slope and a season.

#include <algorithm>

#include "tools/corpus/synth/families/families.hpp"
#include "tools/corpus/synth/families/parts.hpp"

namespace shardwise::corpus {

std::vector<Setting> ets_settings() {
  return {
      ranged("alpha", 0.02, 1, {0, 1}),         chance("slope_probability", 0.7),
      ranged("beta", 0.003, 0.3, limits::rate), ranged("damping", 0.005, 0.2, limits::rate),
      chance("drift_probability", 0.6),         ranged("drift", 0.02, 0.7, limits::positive),
      chance("season_probability", 0.75),       ranged("season_size", 0.5, 30, limits::positive),
      ranged("gamma", 0.01, 0.5, limits::rate), chance("multiplicative_probability", 0.4)};
}

void draw_ets(const Row& row) {
  const double alpha = row.uniform("alpha");
  row.note("", "level(alpha {:.2g})", alpha);
  double beta = 0;
  if (row.happens("slope_probability")) {
    beta = alpha * row.log_uniform("beta");
    row.note(" + ", "slope(beta {:.2g})", beta);
  }
  const double kept = 1 - row.log_uniform("damping");
  std::ranges::fill(row.values, 0.0);
  if (row.happens("drift_probability")) {
    const double size = row.log_uniform("drift");
    add_drift(row, size, row.values);
    row.note(" + ", "drift({:.2g})", size);
  }
  std::vector<double> season{0};
  double gamma = 0;
  if (row.happens("season_probability")) {
    const std::size_t period = draw_period(row);
    season = draw_shape(row, period, row.log_uniform("season_size"));
    gamma = (1 - alpha) * row.log_uniform("gamma");
    row.note(" + ", "season({}, gamma {:.2g})", period, gamma);
  }
  const double leak = draw_leak(row);
  const RowBuffer errors(row.values.size());
  draw_noise(row, errors);

  double level = 0;
  double slope = 0;
  for (std::size_t t = 0, j = 0; t < errors.size(); ++t, j = j + 1 == season.size() ? 0 : j + 1) {
    const double error = errors[t];
    slope *= kept;
    level = leak * level + (row.values[t] + slope);
    row.values[t] = level + season[j] + error;
    level += alpha * error;
    slope += beta * error;
    season[j] += gamma * error;
  }
  maybe_multiplicative(row);
}

}  // namespace shardwise::corpus
