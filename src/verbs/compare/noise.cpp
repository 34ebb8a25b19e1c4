#include "verbs/compare/noise.hpp"

#include <algorithm>
#include <cfloat>
#include <cmath>

namespace shardwise {
namespace {

/// The distance from 1 to the type's next value.
double step_at_one(const FloatSteps& type) { return std::ldexp(1.0, 1 - type.digits); }

/// The largest error, but for a group that stands a thousand times above the rest. Such errors come
/// from rounding huge values, like the -1e9 of a mask, and must not excuse the ordinary values.
double largest_ordinary_error(const ArrayComparison& baseline) {
  constexpr int wide_gap = 10;
  std::uint64_t all = 0;
  for (const ErrorBin& bin : baseline.histogram) all += bin.count;
  std::uint64_t below = 0;
  for (std::size_t i = 0; i + 1 < baseline.histogram.size(); ++i) {
    const auto [exponent, count] = baseline.histogram[i];
    below += count;
    // The smallest errors are few and far apart by chance.
    const bool is_group = below >= std::max<std::uint64_t>(8, all / 100);
    if (is_group && baseline.histogram[i + 1].exponent - exponent > wide_gap) {
      // `min_atol` is what the rounding of those huge values does not account for.
      return std::max(std::ldexp(2.0, exponent), baseline.min_atol.value_or(0));
    }
  }
  return baseline.max_abs.value_or(0);
}

}  // namespace

Tolerance Noise::for_measuring(const FloatSteps& type) {
  return {.rtol = step_at_one(type), .atol = FLT_MAX, .equal_nan = true};
}

// Rounding is off by up to half a step, and by about a quarter of one in the root mean square.
Noise::Noise(const ArrayComparison& baseline, const FloatSteps& type, double factor)
    : factor_(factor),
      step_(step_at_one(type)),
      rms_(std::max(baseline.rms_error.value_or(0), step_ / 4 * baseline.expected_rms.value_or(0))),
      largest_(largest_ordinary_error(baseline)) {}

// The largest error varies more from run to run than the RMS error, so it gets twice the room.
Tolerance Noise::limits(Tolerance asked) const {
  asked.rtol = factor_ * step_;
  asked.atol = std::min(factor_ * 2 * largest_, DBL_MAX);
  return asked;
}

void Noise::judge(ArrayComparison& result) const {
  if (!result.rms_error) return;
  result.noise = rms_;
  result.noise_ratio = *result.rms_error == 0 ? 0 : *result.rms_error / rms_;
  result.passed = result.passed && *result.noise_ratio <= factor_;
}

}  // namespace shardwise
