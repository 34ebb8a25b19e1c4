#include <fmt/core.h>

#include <algorithm>

#include "tools/corpus/synth/families/families.hpp"

namespace shardwise::corpus {
namespace {

/// NumPy's `linspace`, whose last value is exact unless it is also the first.
void fill_ramp(std::span<double> ramp, double first, double last) {
  if (ramp.empty()) return;
  ramp.back() = last;
  ramp.front() = first;
  if (ramp.size() < 3) return;
  const int steps = static_cast<int>(ramp.size()) - 1;
  const double step = (last - first) / steps;
  for (int i = 1; i < steps; ++i) ramp[i] = i * step + first;
}

}  // namespace

template <class Real>
void draw_spikes(const Parameters& parameters, Draws& draws, std::span<Real> row,
                 std::string* formula) {
  const SpikesParameters& spikes = parameters.spikes;
  const double baseline = draw(draws, spikes.baseline);
  const Counts by_length{16, std::max<std::uint64_t>(17, row.size() / 8)};
  const std::uint64_t period = draw(draws, spikes.period.value_or(by_length));
  const Counts widths = spikes.width.value_or(Counts{4, period});
  const std::uint64_t width =
      draw(draws, Counts{std::min(widths.least, period), std::min(widths.most, period)});
  const double height = draw(draws, spikes.height);
  const double deviation = draw(draws, spikes.noise);
  const double sign = draw_sign(draws);

  const RowBuffer memory(row.size() + period);
  const std::span<double> cycle = memory.last(period);
  const std::span<double> pulse = cycle.first(width);
  fill_ramp(pulse.first(width / 4), 0, height);
  std::ranges::fill(pulse.subspan(width / 4, width / 2), height);
  fill_ramp(pulse.subspan(width / 4 + width / 2), height, 0);
  for (double& value : pulse) value = baseline + sign * value;
  std::ranges::fill(cycle.subspan(width), baseline);

  const std::span<double> noise = memory.first(row.size());
  draws.normal(deviation, noise);
  for (std::size_t start = 0; start < row.size(); start += period) {
    const std::size_t count = std::min(cycle.size(), row.size() - start);
    for (std::size_t i = 0; i < count; ++i) {
      row[start + i] = static_cast<Real>(cycle[i] + noise[start + i]);
    }
  }
  if (formula != nullptr) {
    *formula = fmt::format("{} pulses(period {}, width {}) + normal noise({:.2g})",
                           sign < 0 ? "downward" : "upward", period, width, deviation);
  }
}

template void draw_spikes(const Parameters&, Draws&, std::span<float>, std::string*);
template void draw_spikes(const Parameters&, Draws&, std::span<double>, std::string*);

}  // namespace shardwise::corpus
