// Positions are `int`, which unlike wider integers converts to double in any target's vectors.

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <numbers>
#include <vector>

#include "tools/corpus/synth/families/families.hpp"
#include "tools/corpus/synth/moments.hpp"

namespace shardwise::corpus {
namespace {

constexpr double two_pi = 2 * std::numbers::pi;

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
  RowBuffer memory_;
  int length_ = static_cast<int>(memory_.size() / 2);
  std::span<double> row_ = memory_.first(length_);
  std::span<double> work_ = memory_.last(length_);
  bool described_;
  std::vector<std::string> parts_;
};

}  // namespace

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

template void draw_tsi(const Parameters&, Draws&, std::span<float>, std::string*);
template void draw_tsi(const Parameters&, Draws&, std::span<double>, std::string*);

}  // namespace shardwise::corpus
