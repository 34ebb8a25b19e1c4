// Seasonal ARIMA: filtered noise, perhaps summed, which also feeds a season.

#include <algorithm>
#include <numbers>

#include "tools/corpus/synth/families/families.hpp"
#include "tools/corpus/synth/families/parts.hpp"

namespace shardwise::corpus {
namespace {

/// With two poles and one zero, to a deviation of 1.
void draw_arma(const Row& row, std::span<double> out) {
  const double moving = row.happens("ma_probability") ? row.uniform("ma") : 0;
  double first = 0;
  double second = 0;
  if (row.happens("cycle_probability")) {
    const double radius = row.uniform("cycle_radius");
    double cosine = row.draws.uniform(-std::numbers::pi / 2, std::numbers::pi / 2);
    row.draws.sin({&cosine, 1});
    first = 2 * radius * cosine;
    second = -radius * radius;
  } else {
    const double one = row.happens("first_pole_probability") ? row.uniform("pole") : 0;
    const double other = row.happens("second_pole_probability") ? row.uniform("pole") : 0;
    first = one + other;
    second = 0 - one * other;
  }
  draw_noise(row, out);
  double last_error = 0;
  double last = 0;
  double before_last = 0;
  for (double& value : out) {
    const double error = value;
    value = first * last + (second * before_last + (error + moving * last_error));
    last_error = error;
    before_last = std::exchange(last, value);
  }
  standardise(out);
  row.note(" ", "arma({:.2g}, {:.2g}; {:.2g})", first, second, moving);
}

void draw_sarima_at(const Row& row, std::size_t period, std::span<double> out) {
  draw_arma(row, out);
  if (row.happens("integration_probability")) {
    carry_forward(draw_leak(row), out);
    row.note(" ", "summed");
  }
  const RowBuffer more(out.size());
  if (row.happens("season_probability")) {
    std::ranges::copy(draw_shape(row, period, row.log_uniform("season_size")), more.begin());
    const double feed = row.log_uniform("season_feed");
    const double kept = row.happens("fading_probability") ? row.uniform("season_memory") : 1;
    for (std::size_t t = period; t < out.size(); ++t)
      more[t] = kept * more[t - period] + feed * out[t - period];
    add_repeated(more, out);
    row.note(" + ", "season({})", period);
  }
  if (row.happens("drift_probability")) {
    const double size = row.log_uniform("drift");
    std::ranges::fill(more, 0.0);
    add_drift(row, size, more);
    carry_forward(draw_leak(row), more);
    add_repeated(more, out);
    row.note(" + ", "drift({:.2g})", size);
  }
  standardise(out);
}

}  // namespace

std::vector<Setting> sarima_settings() {
  return {chance("ma_probability", 0.6),
          ranged("ma", -0.9, 0.5, {-1, 1}),
          chance("cycle_probability", 0.3),
          ranged("cycle_radius", 0, 0.95, limits::stable),
          chance("first_pole_probability", 0.7),
          chance("second_pole_probability", 0.3),
          ranged("pole", -0.5, 0.9, limits::stable),
          chance("integration_probability", 0.6),
          chance("season_probability", 0.8),
          ranged("season_size", 1, 30, limits::positive),
          ranged("season_feed", 0.02, 0.6, limits::rate),
          chance("fading_probability", 0.4),
          ranged("season_memory", 0.7, 1, {0, 1}),
          chance("drift_probability", 0.5),
          ranged("drift", 0.01, 0.5, limits::positive),
          chance("second_season_probability", 0.3),
          ranged("second_season_size", 0.2, 1, limits::share)};
}

void draw_sarima(const Row& row) {
  const std::size_t period = draw_period(row);
  draw_sarima_at(row, period, row.values);
  if (!row.happens("second_season_probability")) return;
  const auto longer = draw_multiple(row, period);
  if (!longer) return;
  const double size = row.uniform("second_season_size");
  const bool is_sum = happens(row.draws, 0.5);
  row.note(", ", "{}", is_sum ? "plus" : "scaled by");
  const RowBuffer other(row.values.size());
  draw_sarima_at(row, *longer, other);
  if (!is_sum) exponentiate(row, 0.3 * size, 5, other);
  for (std::size_t t = 0; t < other.size(); ++t)
    row.values[t] = is_sum ? row.values[t] + size * other[t] : (row.values[t] + 3) * other[t];
}

}  // namespace shardwise::corpus
