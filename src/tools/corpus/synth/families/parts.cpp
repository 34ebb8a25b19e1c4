#include "tools/corpus/synth/families/parts.hpp"

#include <algorithm>
#include <cmath>
#include <numbers>

#include "tools/corpus/synth/moments.hpp"

namespace shardwise::corpus {
namespace {

std::size_t whole_period(double steps) { return static_cast<std::size_t>(std::round(steps)); }

/// The sum over k of a[k] cos(k x) + b[k] sin(k x), from k = 1, by Horner's rule in the complex
/// plane.
std::vector<double> sum_harmonics(const Row& row, std::size_t period, std::span<const double> a,
                                  std::span<const double> b) {
  const std::size_t count = std::min(period, row.values.size());
  const RowBuffer memory(3 * count);
  const auto sines = memory.first(count);
  const auto cosines = memory.subspan(count, count);
  const auto imaginary = memory.last(count);
  for (std::size_t j = 0; j < count; ++j) {
    sines[j] = 2 * std::numbers::pi * static_cast<double>(j) / static_cast<double>(period);
    cosines[j] = sines[j] + std::numbers::pi / 2;
  }
  row.draws.sin(memory.first(2 * count));
  std::vector<double> real(count);
  std::ranges::fill(imaginary, 0.0);
  for (std::size_t k = a.size(); k-- > 0;) {
    const double cosine_weight = a[k];
    const double sine_weight = b[k];
    for (std::size_t j = 0; j < count; ++j) {
      const double x = real[j] + cosine_weight;
      const double y = imaginary[j] - sine_weight;
      real[j] = x * cosines[j] - y * sines[j];
      imaginary[j] = x * sines[j] + y * cosines[j];
    }
  }
  return real;
}

}  // namespace

std::vector<Setting> shared_settings() {
  return {ranged("shape_decay", 0, 1.5, {0, 10}),
          chance("peaked_probability", 0.3),
          ranged("peakedness", -0.5, 1, {-5, 5}),
          chance("heavy_tail_probability", 0.3),
          ranged("heavy_tail", 0.2, 0.7, {0, 2}),
          ranged("drift_steps", 100, 1000, limits::steps),
          ranged("walk_steps", 300, 3000, limits::steps),
          ranged("multiplicative_rate", 0.1, 1, {1e-3, 5})};
}

std::size_t draw_period(const Row& row) {
  const std::vector<double>& periods = row.parameters.season_periods;
  return whole_period(periods[row.draws.integer(0, periods.size())]);
}

std::optional<std::size_t> draw_multiple(const Row& row, std::size_t period) {
  std::vector<std::size_t> multiples;
  for (const double other : row.parameters.season_periods) {
    const std::size_t whole = whole_period(other);
    if (whole > period && whole % period == 0) multiples.push_back(whole);
  }
  if (multiples.empty()) return std::nullopt;
  return multiples[row.draws.integer(0, multiples.size())];
}

std::vector<double> draw_shape(const Row& row, std::size_t period, double size) {
  constexpr std::size_t most_harmonics = 24;
  const std::size_t harmonics = std::min(period / 2, most_harmonics);
  const double decay = row.uniform("shape_decay");
  const RowBuffer memory(3 * harmonics);
  const auto scales = memory.last(harmonics);
  for (std::size_t k = 0; k < harmonics; ++k) scales[k] = static_cast<double>(k + 1);
  row.draws.log(scales);
  for (double& scale : scales) scale *= -decay;
  row.draws.exp(scales);
  row.draws.normal(1, memory.first(2 * harmonics));
  for (std::size_t k = 0; k < 2 * harmonics; ++k) memory[k] *= scales[k % harmonics];

  std::vector<double> shape =
      sum_harmonics(row, period, memory.first(harmonics), memory.subspan(harmonics, harmonics));
  if (row.happens("peaked_probability")) {
    const double rate = row.uniform("peakedness");
    if (std::abs(rate) > 1e-6) exponentiate(row, rate, 30, shape);
    if (rate < 0) size = -size;
  }
  standardise(shape);
  for (double& value : shape) value *= size;
  return shape;
}

void add_repeated(std::span<const double> shape, std::span<double> out) {
  for (std::size_t start = 0; start < out.size(); start += shape.size()) {
    const std::size_t count = std::min(shape.size(), out.size() - start);
    for (std::size_t j = 0; j < count; ++j) out[start + j] += shape[j];
  }
}

void draw_noise(const Row& row, std::span<double> out) {
  row.draws.normal(1, out);
  if (!row.happens("heavy_tail_probability")) return;
  const double spread = row.uniform("heavy_tail");
  const RowBuffer scales(out.size());
  row.draws.normal(spread, scales);
  for (double& scale : scales) scale -= spread * spread;
  row.draws.exp(scales);
  for (std::size_t t = 0; t < out.size(); ++t) out[t] *= scales[t];
}

void add_drift(const Row& row, double size, std::span<double> out) {
  std::vector<std::size_t> ends = row.events(1 / row.log_uniform("drift_steps"));
  ends.push_back(out.size());
  std::vector<double> slopes(ends.size());
  row.draws.normal(size, slopes);
  for (std::size_t i = 0, t = 0; i < ends.size(); ++i) {
    for (const double slope = slopes[i]; t < ends[i]; ++t) out[t] += slope;
  }
}

double draw_leak(const Row& row) { return 1 - 1 / row.log_uniform("walk_steps"); }

void carry_forward(double factor, std::span<double> series) {
  double last = 0;
  for (double& value : series) last = value += factor * last;
}

Wander::Wander(const Row& row, double speed)
    : steps_(row.draws),
      value_(row.normal()),
      kept_(1 - speed),
      width_(std::sqrt(12 * (1 - kept_ * kept_))) {}

void standardise(std::span<double> series) {
  const auto [mean, deviation] = moments<double>(series);
  // Less than this is the rounding of the mean.
  const double scale = deviation > 1e-14 * std::abs(mean) + 1e-150 ? 1 / deviation : 0;
  for (double& value : series) value = (value - mean) * scale;
}

void exponentiate(const Row& row, double rate, double limit, std::span<double> series) {
  standardise(series);
  for (double& value : series) value = std::min(std::max(rate * value, -limit), limit);
  row.draws.exp(series);
}

void maybe_multiplicative(const Row& row) {
  if (!row.happens("multiplicative_probability")) return;
  const double rate = row.uniform("multiplicative_rate");
  exponentiate(row, rate, 5, row.values);
  row.note(", ", "multiplicative({:.2g})", rate);
}

}  // namespace shardwise::corpus
