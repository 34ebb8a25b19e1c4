// Structural series, like sales or traffic: a level that wanders, seasons that change slowly, and
// noise.

#include <algorithm>
#include <cmath>

#include "tools/corpus/synth/families/families.hpp"
#include "tools/corpus/synth/families/parts.hpp"

namespace shardwise::corpus {
namespace {

void draw_calendar_level(const Row& row, std::span<const double> noise) {
  const double size = row.log_uniform("level_noise");
  std::ranges::transform(noise, row.values.begin(), [=](double value) { return size * value; });
  row.note("", "walk({:.2g})", size);
  if (row.happens("trend_probability")) {
    const double slope = row.log_uniform("trend");
    add_drift(row, slope, row.values);
    const double variation = slope * row.uniform("trend_variation");
    Wander wander(row, row.log_uniform("trend_speed"));
    for (double& value : row.values) value += variation * wander.next();
    row.note(" + ", "trend({:.2g})", slope);
  }
  if (row.happens("jump_probability")) {
    const std::vector<std::size_t> steps = row.events(row.log_uniform("jump_rate"));
    std::vector<double> jumps(steps.size());
    row.draws.normal(row.log_uniform("jump_size"), jumps);
    for (std::size_t i = 0; i < steps.size(); ++i) row.values[steps[i]] += jumps[i];
    row.note(" + ", "jumps({})", steps.size());
  }
  carry_forward(draw_leak(row), row.values);
}

void add_calendar_seasons(const Row& row) {
  const std::size_t period = draw_period(row);
  const double size = row.log_uniform("season_size");
  const std::vector<double> shape = draw_shape(row, period, size);
  const double swell = row.uniform("season_swell");
  const std::vector<double> other = draw_shape(row, period, size * row.uniform("season_change"));
  Wander swelling(row, row.log_uniform("season_speed"));
  Wander changing(row, row.log_uniform("season_speed"));
  for (std::size_t start = 0; start < row.values.size(); start += period) {
    const std::size_t count = std::min(period, row.values.size() - start);
    for (std::size_t j = 0; j < count; ++j)
      row.values[start + j] +=
          (1 + swell * swelling.next()) * shape[j] + changing.next() * other[j];
  }
  row.note(" + ", "season({}, size {:.2g})", period, size);

  if (!row.happens("second_season_probability")) return;
  const auto longer = draw_multiple(row, period);
  if (!longer) return;
  add_repeated(draw_shape(row, *longer, size * row.uniform("second_season_size")), row.values);
  row.note(" + ", "season({})", *longer);
}

}  // namespace

std::vector<Setting> calendar_settings() {
  return {ranged("level_noise", 0.02, 1.5, limits::positive),
          chance("trend_probability", 0.6),
          ranged("trend", 0.01, 1, limits::positive),
          ranged("trend_variation", 0, 1, limits::magnitude),
          ranged("trend_speed", 0.003, 0.2, limits::rate),
          chance("jump_probability", 0.3),
          ranged("jump_size", 2, 10, limits::positive),
          ranged("jump_rate", 0.002, 0.02, limits::rate),
          chance("season_probability", 0.85),
          ranged("season_size", 1, 40, limits::positive),
          ranged("season_swell", 0, 0.3, limits::share),
          ranged("season_change", 0, 0.5, limits::share),
          ranged("season_speed", 0.001, 0.03, limits::rate),
          chance("second_season_probability", 0.4),
          ranged("second_season_size", 0.2, 1, limits::share),
          chance("autocorrelation_probability", 0.5),
          ranged("autocorrelation", 0, 0.9, limits::stable),
          chance("multiplicative_probability", 0.5)};
}

void draw_calendar(const Row& row) {
  const RowBuffer noise(row.values.size());
  draw_noise(row, noise);
  draw_calendar_level(row, noise);
  if (row.happens("season_probability")) add_calendar_seasons(row);

  const bool is_correlated = row.happens("autocorrelation_probability");
  const double correlation = is_correlated ? row.uniform("autocorrelation") : 0;
  if (is_correlated) carry_forward(correlation, noise);
  const double scale = std::sqrt(1 - correlation * correlation);
  for (std::size_t t = 0; t < noise.size(); ++t) row.values[t] += scale * noise[t];
  row.note(" + ", "noise");
  if (is_correlated) row.note(" ", "with memory({:.2g})", correlation);
  maybe_multiplicative(row);
}

}  // namespace shardwise::corpus
