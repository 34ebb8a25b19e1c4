#include "tools/corpus/synth/families.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <cstddef>
#include <memory>
#include <numbers>
#include <vector>

#include "random/philox.hpp"

namespace shardwise::corpus {
namespace {

/// A power of ten, so that a mix written in decimals is exact.
constexpr double resolution = 1e12;
/// The period of the default mix, which whole groups therefore have exactly.
constexpr std::uint64_t group_size = 20;

/// Evenly spaced families repeat, so a reader of every fourth row might never meet one of them.
/// Turning each group of rows by a random amount breaks the pattern and keeps the counts.
std::uint64_t slot_of(std::uint64_t row) {
  const std::uint64_t group = row / group_size;
  const std::uint32_t turn =
      philox4x32({static_cast<std::uint32_t>(group), static_cast<std::uint32_t>(group >> 32), 0, 0},
                 {0xFFFFFFFF, 0xFFFFFFFF})[0];
  return group * group_size + (row % group_size + turn) % group_size;
}

/// How many of the first `slots` go to a family that has `share` out of `total`.
std::uint64_t taken(std::uint64_t slots, std::uint64_t share, std::uint64_t total) {
  return static_cast<std::uint64_t>((__uint128_t{slots} * share + total / 2) / total);
}

template <class Real, class Term>
Real pairwise_sum(std::span<const Real> values, Term term) {
  constexpr std::size_t lanes = 8;
  constexpr std::size_t longest_leaf = 128;
  if (values.size() > longest_leaf) {
    const std::size_t half = values.size() / 2 / lanes * lanes;
    return pairwise_sum(values.first(half), term) + pairwise_sum(values.subspan(half), term);
  }
  Real sum = 0;
  std::size_t i = 0;
  if (values.size() >= lanes) {
    std::array<Real, lanes> r{};
    for (; i < lanes; ++i) r[i] = term(values[i]);
    for (; i + lanes <= values.size(); i += lanes) {
      for (std::size_t j = 0; j < lanes; ++j) r[j] += term(values[i + j]);
    }
    sum = ((r[0] + r[1]) + (r[2] + r[3])) + ((r[4] + r[5]) + (r[6] + r[7]));
  }
  for (; i < values.size(); ++i) sum += term(values[i]);
  return sum;
}

// Each draw is a statement of its own, since C++ leaves the order within an expression open.
// Positions are `int`, which unlike wider integers converts to double in any target's vectors.

constexpr double two_pi = 2 * std::numbers::pi;

double draw(Draws& draws, Range range) { return draws.uniform(range.low, range.high); }
std::uint64_t draw(Draws& draws, Counts counts) {
  return draws.integer(counts.least, counts.most + 1);
}
bool happens(Draws& draws, double probability) { return draws.uniform(0, 1) < probability; }
double draw_sign(Draws& draws) { return draws.integer(0, 2) == 0 ? -1 : 1; }

/// Uninitialised memory: clearing it would cost as much as a stage that uses it.
class Scratch {
 public:
  explicit Scratch(std::size_t size) : values_(std::allocator<double>().allocate(size), size) {}
  Scratch(const Scratch&) = delete;
  Scratch& operator=(const Scratch&) = delete;
  ~Scratch() { std::allocator<double>().deallocate(values_.data(), values_.size()); }

  [[nodiscard]] std::span<double> values() const { return values_; }

 private:
  std::span<double> values_;
};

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

/// The fractional part of a number from 0 to 2**31.
double fraction(double value) { return value - static_cast<int>(value); }

class TsiRow {
 public:
  TsiRow(const TsiParameters& tsi, Draws& draws, std::size_t length, bool described)
      : tsi_(tsi), draws_(draws), memory_(2 * length), described_(described) {
    std::ranges::fill(row_, 0.0);
  }

  void add_trend() {
    constexpr std::array names{"linear", "exponential", "quadratic", "piecewise linear"};
    const std::uint64_t kind = draws_.integer(0, names.size());
    const double last = length_ - 1;
    if (kind == 0) {
      const double slope = draw(draws_, tsi_.trend_slope);
      add([=](int i) { return slope * (i / last); });
    } else if (kind == 1) {
      const double growth = draw(draws_, tsi_.trend_growth);
      prepare([=](int i) { return growth * (i / last); });
      draws_.exp(work_);
      add([&](int i) { return work_[i] - 1; });
    } else if (kind == 2) {
      const double slope = draw(draws_, tsi_.trend_slope);
      add([=](int i) { return slope * ((i / last) * (i / last)); });
    } else {
      const int corner = static_cast<int>(draws_.integer(1, row_.size() - 1));
      const double before = draw(draws_, tsi_.trend_slope);
      const double after = draw(draws_, tsi_.trend_slope);
      const double at = corner / last;
      for (int i = 0; i < corner; ++i) row_[i] += before * (i / last);
      for (int i = corner; i < length_; ++i) row_[i] += before * at + after * (i / last - at);
    }
    note("{} trend", names.at(kind));
  }

  void add_seasons(std::vector<double> periods) {
    const int longest = length_ / 2;
    std::erase_if(periods, [=](double period) { return period > longest; });
    if (periods.empty()) return;
    const auto count = std::min<std::uint64_t>(draw(draws_, tsi_.seasons), periods.size());
    for (const std::uint64_t index : draws_.choose(periods.size(), count)) {
      add_season(periods[index]);
    }
  }

  void add_noise() {
    const double deviation = draw(draws_, tsi_.noise);
    const bool is_normal = draws_.integer(0, 2) == 0;
    if (is_normal) {
      draws_.normal(deviation, work_);
    } else {
      draws_.laplace(deviation / std::numbers::sqrt2, work_);
    }
    add([&](int i) { return work_[i]; });
    note("{} noise({:.2g})", is_normal ? "normal" : "laplace", deviation);
  }

  void add_outliers() {
    const Counts by_length{1, std::max<std::uint64_t>(2, row_.size() / 100) - 1};
    std::vector<std::uint64_t> positions(draw(draws_, tsi_.outliers.value_or(by_length)));
    for (std::uint64_t& position : positions) position = draws_.integer(0, row_.size());

    const double unit = std::max(moments<double>(row_).deviation, 0.1);
    std::vector<double> values(positions.size());
    for (double& value : values) value = draw(draws_, tsi_.outlier_size) * unit;
    // All are read before any is written, so a repeated position keeps only its last outlier.
    for (std::size_t i = 0; i < values.size(); ++i) {
      values[i] = row_[positions[i]] + values[i] * draw_sign(draws_);
    }
    for (std::size_t i = 0; i < values.size(); ++i) row_[positions[i]] = values[i];
    note("outliers({})", positions.size());
  }

  void add_shifts() {
    const std::uint64_t count = draw(draws_, tsi_.shifts);
    for (std::uint64_t shift = 0; shift < count; ++shift) {
      const std::uint64_t position = draws_.integer(1, row_.size());
      const double size = draw(draws_, tsi_.shift_size);
      const double step = size * draw_sign(draws_);
      for (double& value : row_.subspan(position)) value += step;
    }
    note("level shifts({})", count);
  }

  [[nodiscard]] std::span<const double> values() const { return row_; }
  [[nodiscard]] std::string formula() const {
    return parts_.empty() ? "zero" : fmt::format("{}", fmt::join(parts_, " + "));
  }

 private:
  void add_season(double period) {
    constexpr std::array names{"sine", "sawtooth", "square"};
    const double amplitude = draw(draws_, tsi_.season_amplitude);
    const double phase = draws_.uniform(0, two_pi);
    const std::uint64_t wave = draws_.integer(0, names.size());
    const auto angle = [=](int i) { return two_pi * i / period + phase; };
    if (wave == 0) {
      prepare(angle);
      draws_.sin(work_);
      add([&](int i) { return amplitude * work_[i]; });
    } else if (wave == 1) {
      add([=](int i) { return amplitude * (2 * fraction(angle(i) / two_pi) - 1); });
    } else {
      prepare_sign_of_sine(angle);
      add([&](int i) { return amplitude * work_[i]; });
    }
    note("{}({})", names.at(wave), period);
  }

  /// The place within the turn tells the sign, without a sine, unless rounding could change it.
  template <class Angle>
  void prepare_sign_of_sine(const Angle& angle) {
    constexpr double doubt = 1e-9;  // Turns stay below 2**16, so they are good to 1e-10.
    // A triangle wave with the sine's zeros. It has no branch, so this loop is vectorised.
    prepare([=](int i) {
      const double to_middle = 0.5 - fraction(angle(i) * (1 / two_pi));
      return std::copysign(0.25 - std::abs(std::abs(to_middle) - 0.25), to_middle);
    });
    for (int i = 0; i < length_; ++i) {
      if (std::abs(work_[i]) < doubt) {
        work_[i] = angle(i);
        draws_.sin(work_.subspan(i, 1));
        if (work_[i] == 0) continue;
      }
      work_[i] = std::copysign(1.0, work_[i]);
    }
  }

  template <class Value>
  void prepare(Value value) {
    for (int i = 0; i < length_; ++i) work_[i] = value(i);
  }
  template <class Value>
  void add(Value value) {
    for (int i = 0; i < length_; ++i) row_[i] += value(i);
  }
  template <class... Args>
  void note(fmt::format_string<Args...> part, Args&&... args) {
    if (described_) parts_.push_back(fmt::format(part, std::forward<Args>(args)...));
  }

  const TsiParameters& tsi_;
  Draws& draws_;
  Scratch memory_;
  int length_ = static_cast<int>(memory_.values().size() / 2);
  std::span<double> row_ = memory_.values().first(length_);
  std::span<double> work_ = memory_.values().last(length_);
  bool described_;
  std::vector<std::string> parts_;
};

}  // namespace

Interleaving::Interleaving(const std::array<double, 3>& mix) {
  const double total = mix[0] + mix[1] + mix[2];
  for (std::size_t i = 0; i < mix.size(); ++i) {
    shares_[i] = static_cast<std::uint64_t>(std::round(mix[i] / total * resolution));
  }
}

Family Interleaving::family(std::uint64_t row) const {
  const auto [gp, spikes, tsi] = shares_;
  const std::uint64_t slot = slot_of(row);
  const std::uint64_t gp_before = taken(slot, gp, gp + spikes + tsi);
  if (taken(slot + 1, gp, gp + spikes + tsi) > gp_before) return Family::gp;

  const std::uint64_t others = slot - gp_before;
  const bool is_spikes =
      taken(others + 1, spikes, spikes + tsi) > taken(others, spikes, spikes + tsi);
  return is_spikes ? Family::spikes : Family::tsi;
}

template <class Real>
Moments<Real> moments(std::span<const Real> values) {
  const auto count = static_cast<Real>(values.size());
  const Real mean = (Real{0} + pairwise_sum(values, [](Real x) { return x; })) / count;
  const Real squares = pairwise_sum(values, [mean](Real x) { return (x - mean) * (x - mean); });
  return {mean, std::sqrt(squares / count)};
}

template Moments<float> moments(std::span<const float>);
template Moments<double> moments(std::span<const double>);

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

  const Scratch memory(row.size() + period);
  const std::span<double> cycle = memory.values().last(period);
  const std::span<double> pulse = cycle.first(width);
  fill_ramp(pulse.first(width / 4), 0, height);
  std::ranges::fill(pulse.subspan(width / 4, width / 2), height);
  fill_ramp(pulse.subspan(width / 4 + width / 2), height, 0);
  for (double& value : pulse) value = baseline + sign * value;
  std::ranges::fill(cycle.subspan(width), baseline);

  const std::span<double> noise = memory.values().first(row.size());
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

template <class Real>
void draw_tsi(const Parameters& parameters, Draws& draws, std::span<Real> row,
              std::string* formula) {
  const TsiParameters& tsi = parameters.tsi;
  TsiRow sum(tsi, draws, row.size(), formula != nullptr);
  if (happens(draws, tsi.trend_probability)) sum.add_trend();
  if (happens(draws, tsi.season_probability)) sum.add_seasons(parameters.periods);
  if (happens(draws, tsi.noise_probability)) sum.add_noise();
  if (happens(draws, tsi.outlier_probability)) sum.add_outliers();
  if (happens(draws, tsi.shift_probability)) sum.add_shifts();
  std::ranges::transform(sum.values(), row.begin(), [](double x) { return static_cast<Real>(x); });
  if (formula != nullptr) *formula = sum.formula();
}

template void draw_spikes(const Parameters&, Draws&, std::span<float>, std::string*);
template void draw_spikes(const Parameters&, Draws&, std::span<double>, std::string*);
template void draw_tsi(const Parameters&, Draws&, std::span<float>, std::string*);
template void draw_tsi(const Parameters&, Draws&, std::span<double>, std::string*);

}  // namespace shardwise::corpus
