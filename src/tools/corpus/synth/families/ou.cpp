// An Ornstein-Uhlenbeck process: it is pulled towards a mean, and switches between two regimes.

#include <algorithm>
#include <array>

#include "tools/corpus/synth/families/families.hpp"
#include "tools/corpus/synth/families/parts.hpp"

namespace shardwise::corpus {

std::vector<Setting> ou_settings() {
  return {ranged("switch_rate", 0.002, 0.05, limits::rate),
          ranged("pull", 0.01, 1, limits::rate),
          ranged("noise", 0.2, 1, limits::positive),
          ranged("regime_gap", 0.3, 3, limits::positive),
          chance("season_probability", 0.6),
          ranged("season_size", 0.5, 15, limits::positive),
          chance("drift_probability", 0.5),
          ranged("drift", 0.003, 0.1, limits::positive)};
}

void draw_ou(const Row& row) {
  struct Regime {
    double pull;
    double noise;
    double mean;
  };
  std::array<Regime, 2> regimes{};
  const double gap = row.log_uniform("regime_gap");
  for (Regime& regime : regimes) {
    regime.pull = row.log_uniform("pull");
    regime.noise = row.log_uniform("noise");
    regime.mean = gap * row.normal();
  }
  std::vector<std::size_t> ends = row.events(row.log_uniform("switch_rate"));
  row.note("", "regimes(pulls {:.2g} and {:.2g}, {} switches)", regimes[0].pull, regimes[1].pull,
           ends.size());
  ends.push_back(row.values.size());

  // The row first holds what the regimes' means have in common.
  std::ranges::fill(row.values, 0.0);
  if (row.happens("drift_probability")) {
    const double size = row.log_uniform("drift");
    add_drift(row, size, row.values);
    carry_forward(draw_leak(row), row.values);
    row.note(" + ", "drift({:.2g})", size);
  }
  if (row.happens("season_probability")) {
    const std::size_t period = draw_period(row);
    add_repeated(draw_shape(row, period, row.log_uniform("season_size")), row.values);
    row.note(" + ", "season({})", period);
  }
  const RowBuffer errors(row.values.size());
  draw_noise(row, errors);
  double last = row.values[0] + regimes[0].mean;
  for (std::size_t i = 0, t = 0; i < ends.size(); ++i) {
    for (const auto [pull, noise, mean] = regimes.at(i % 2); t < ends[i]; ++t)
      last = row.values[t] =
          (1 - pull) * last + (pull * (row.values[t] + mean) + noise * errors[t]);
  }
}

}  // namespace shardwise::corpus
