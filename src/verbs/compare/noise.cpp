#include "verbs/compare/noise.hpp"

#include <algorithm>
#include <cfloat>
#include <cmath>

namespace shardwise {
namespace {

/// The distance from 1 to the type's next value.
double step_at_one(const FloatSteps& type) { return std::ldexp(1.0, 1 - type.digits); }

}  // namespace

Tolerance Noise::for_measuring(const FloatSteps& type) {
  return {.rtol = step_at_one(type), .atol = FLT_MAX, .equal_nan = true};
}

Noise::Noise(const ArrayComparison& baseline, const FloatSteps& type, double factor)
    : factor_(factor),
      step_(step_at_one(type)),
      expected_rms_(baseline.expected_rms.value_or(0)),
      rms_(noise_of(baseline)),
      largest_(baseline.max_abs.value_or(0)),
      beyond_rounding_(baseline.min_atol.value_or(0)) {}

// Rounding is off by up to half a step, and by about a quarter of one in the root mean square.
double Noise::noise_of(const ArrayComparison& baseline) const {
  return std::max(baseline.rms_error.value_or(0), step_ / 4 * baseline.expected_rms.value_or(0));
}

// Huge values are 2**6 or more, and over four times as large as any ordinary one.
void Noise::find_cap(const ArrayComparison& sizes) {
  constexpr int least_huge = 6;
  constexpr int least_gap = 3;
  // The smallest values of any array are few, and far apart by chance.
  const std::uint64_t enough = std::max<std::uint64_t>(16, sizes.elements / 1000);
  std::uint64_t below = 0;
  for (std::size_t i = 0; i + 1 < sizes.histogram.size() && !cap_; ++i) {
    const auto [exponent, count] = sizes.histogram[i];
    const int next = sizes.histogram[i + 1].exponent;
    below += count;
    if (below >= enough && next >= least_huge && next - exponent >= least_gap)
      cap_ = std::ldexp(2.0, exponent);
  }
}

void Noise::measure_ordinary(const ArrayComparison& baseline) {
  ordinary_rms_ = noise_of(baseline);
  largest_ = std::max(baseline.max_abs.value_or(0), beyond_rounding_);
}

// The largest error varies more from run to run than the RMS error, so it gets twice the room.
Tolerance Noise::limits(Tolerance asked) const {
  asked.rtol = factor_ * step_;
  asked.atol = std::min(factor_ * 2 * largest_, DBL_MAX);
  return asked;
}

void Noise::judge(ArrayComparison& result, double ordinary_error) const {
  if (!result.rms_error) return;
  const auto ratio = [](double error, double noise) { return error == 0 ? 0 : error / noise; };
  const double whole = ratio(*result.rms_error, rms_);
  const double ordinary = ratio(ordinary_error, ordinary_rms_);
  result.noise = ordinary > whole ? ordinary_rms_ : rms_;
  result.noise_ratio = std::max(whole, ordinary);
  result.passed = result.passed && *result.noise_ratio <= factor_;
}

}  // namespace shardwise
