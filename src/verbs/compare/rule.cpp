#include "verbs/compare/rule.hpp"

#include <algorithm>
#include <array>
#include <cfloat>
#include <cmath>

#include "base/fail.hpp"
#include "base/scalars.hpp"
#include "base/text.hpp"

namespace shardwise {
namespace {

__extension__ using Ordinal = __int128;
__extension__ using Distance = unsigned __int128;

constexpr auto formats = std::to_array<FloatSteps>({
    {Scalar::float8_e5m2, 3, -14, 0x7B},
    {Scalar::float8_e4m3fn, 4, -6, 0x7E},
    {Scalar::bfloat16, 8, -126, 0x7F7F},
    {Scalar::float16, 11, -14, 0x7BFF},
    {Scalar::float32, 24, -126, 0x7F7F'FFFF},
    {Scalar::float64, 53, -1022, 0x7FEF'FFFF'FFFF'FFFF},
    {Scalar::long_double, LDBL_MANT_DIG, LDBL_MIN_EXP - 1, 0},
});

Ordinal ordinal_of(const FloatSteps& format, long double value) {
  if (value == 0) return 0;
  const int exponent = std::max(std::ilogb(value), format.min_exponent);
  const Ordinal ordinal =
      (Ordinal{exponent - format.min_exponent} << (format.digits - 1)) +
      static_cast<Ordinal>(std::rint(std::ldexp(std::abs(value), format.digits - 1 - exponent)));
  return value < 0 ? -ordinal : ordinal;
}

long double value_of(const FloatSteps& format, Ordinal ordinal) {
  if (ordinal < 0) return -value_of(format, -ordinal);
  const int above = std::max(0, static_cast<int>(ordinal >> (format.digits - 1)) - 1);
  return std::ldexp(static_cast<long double>(ordinal - (Ordinal{above} << (format.digits - 1))),
                    format.min_exponent + above - (format.digits - 1));
}

Distance distance(Ordinal a, Ordinal b) {
  return static_cast<Distance>(std::max(a, b)) - static_cast<Distance>(std::min(a, b));
}

/// Below this scale the default atol shrinks in proportion, so that 1e-5 becomes 0.5% of the scale.
/// That leaves room for arrays whose few large values, and their errors, stand far above the rest.
constexpr double least_ordinary_scale = 2e-3;
/// Half of float16's smallest step, by which it rounds every value below 6e-5.
constexpr double float16_rounding = 3e-8;

/// rtol and atol, as PyTorch's `assert_close` has them.
std::pair<double, double> default_tolerance(const std::optional<FloatSteps>& steps) {
  switch (steps ? steps->scalar : Scalar::opaque) {
    case Scalar::bfloat16:
      return {1.6e-2, 1e-5};
    case Scalar::float16:
      return {1e-3, 1e-5};
    case Scalar::float32:
      return {1.3e-6, 1e-5};
    case Scalar::float64:
    case Scalar::long_double:
      return {1e-7, 1e-7};
    default:
      return {0, 0};
  }
}

}  // namespace

std::optional<FloatSteps> FloatSteps::of(Scalar scalar) {
  const auto* found = std::ranges::find(formats, part_of(scalar), &FloatSteps::scalar);
  return found == formats.end() ? std::nullopt : std::optional(*found);
}

std::optional<FloatSteps> FloatSteps::of_less_precise(Scalar a, Scalar b) {
  const auto first = of(a);
  const auto second = of(b);
  return !second || (first && first->digits <= second->digits) ? first : second;
}

std::uint64_t FloatSteps::between(long double a, long double b) const {
  if (a == b) return 0;
  return static_cast<std::uint64_t>(
      std::min<Distance>(distance(ordinal_of(*this, a), ordinal_of(*this, b)), UINT64_MAX));
}

long double FloatSteps::left_after(std::uint64_t steps, long double from, long double to) const {
  const Ordinal start = ordinal_of(*this, from);
  const Ordinal end = ordinal_of(*this, to);
  if (distance(start, end) <= steps) return 0;
  return std::abs(value_of(*this, start < end ? start + steps : start - steps) - to);
}

void validate(const Tolerance& tolerance) {
  for (const auto& [name, value] : {std::pair{"rtol", tolerance.rtol}, {"atol", tolerance.atol}}) {
    if (value && (!std::isfinite(*value) || *value < 0)) {
      fail("{} must be a finite number of at least 0, not {}.", name, *value);
    }
  }
  if (const double share = tolerance.outlier_fraction;
      std::isnan(share) || share < 0 || share >= 1) {
    fail("the share of outliers must be at least 0 and less than 1 (100%), not {}.", share);
  }
  if (tolerance.exact && (tolerance.rtol || tolerance.atol || tolerance.ulps)) {
    fail("an exact comparison takes no rtol, atol or ulps.");
  }
}

Rule::Rule(DType actual_type, DType expected_type, const Tolerance& asked)
    : actual(std::move(actual_type)),
      expected(std::move(expected_type)),
      tolerance(asked),
      steps(FloatSteps::of_less_precise(actual.scalar(), expected.scalar())) {
  validate(asked);
  if (asked.rtol || asked.atol || asked.ulps || asked.exact) {
    rtol = asked.rtol.value_or(0);
    atol = asked.atol.value_or(0);
  } else {
    std::tie(rtol, atol) = default_tolerance(steps);
    is_default = true;
  }
  tolerance.rtol = rtol;
  tolerance.atol = atol;
  if (asked.exact || !is_numeric()) to_canonical = parse_stored_type(actual.name()).to_canonical;

  for (const Scalar scalar : {actual.scalar(), expected.scalar()}) {
    const Scalar part = part_of(scalar);
    const bool is_long_integer = part == Scalar::int64 || part == Scalar::uint64;
    if (part != scalar) parts = 2;
    has_long_integers = has_long_integers || is_long_integer;
    if (part == Scalar::float32 || info(part).size <= 2) continue;
    real = std::max(real, part == Scalar::long_double ? part : Scalar::float64);
  }
}

std::optional<Rule> Rule::scaled_to(double rms) const {
  if (!is_default || atol == 0 || rms >= least_ordinary_scale) return std::nullopt;
  double scaled = atol / least_ordinary_scale * rms;
  if (steps && steps->scalar == Scalar::float16) {
    // Rounding is excused, unless little is left of the values.
    scaled = std::max(scaled, std::min(float16_rounding, rms / 10));
  }
  // Two digits, so that a report can state the very number that was applied.
  scaled = parse_real(fmt::format("{:.1e}", scaled)).value_or(0);
  if (scaled >= atol) return std::nullopt;
  Rule rule = *this;
  rule.tolerance.atol = rule.atol = scaled;
  return rule;
}

long double Rule::limit(long double magnitude) const {
  const double narrow = atol + rtol * static_cast<double>(magnitude);
  return real != Scalar::long_double && std::isfinite(narrow) ? narrow : atol + rtol * magnitude;
}

}  // namespace shardwise
