// The vector code behind elementary.hpp. Each function reduces its argument to a short interval and
// sums a Taylor series there, with coefficients that are quotients of exact integers.

// Highway's form of include guard, which lets the file in once for each target.
#if defined(SHARDWISE_KERNELS_ELEMENTARY_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef SHARDWISE_KERNELS_ELEMENTARY_INL
#undef SHARDWISE_KERNELS_ELEMENTARY_INL
#else
#define SHARDWISE_KERNELS_ELEMENTARY_INL
#endif

#include <hwy/highway.h>

#include <array>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <numbers>

HWY_BEFORE_NAMESPACE();
namespace shardwise::simd::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

using RealTag = hn::ScalableTag<double>;
using WordTag = hn::RebindToUnsigned<RealTag>;
using Reals = hn::Vec<RealTag>;
using Words = hn::Vec<WordTag>;

HWY_INLINE Reals reals(double value) { return hn::Set(RealTag(), value); }
HWY_INLINE Words words(std::uint64_t value) { return hn::Set(WordTag(), value); }
HWY_INLINE Reals as_reals(Words bits) { return hn::BitCast(RealTag(), bits); }
HWY_INLINE Words as_words(Reals values) { return hn::BitCast(WordTag(), values); }

/// Adding this rounds to an integer, and leaves that integer in the low bits of the sum.
inline constexpr double rounder = 0x1.8p52;
/// The first has 32 bits, so its product with an exponent is exact.
inline constexpr std::array<double, 2> ln2_parts = {0x1.62e42fee00000p-1, 0x1.a39ef35793c76p-33};

/// sign / first!, sign * ratio / (first + stride)!, sign * ratio^2 / (first + 2 stride)!, ...
template <std::size_t count>
constexpr std::array<double, count> over_factorials(int first, int stride, double sign,
                                                    double ratio) {
  std::array<double, count> series{};
  double factorial = 1;
  for (int n = 1, done = 0; done < static_cast<int>(count); ++n) {
    factorial *= n;
    if (n < first + done * stride) continue;
    series[done++] = sign / factorial;
    sign *= ratio;
  }
  return series;
}

/// The sum of series[k] x^k. Even and odd terms are summed apart, which halves the latency.
template <std::size_t count>
HWY_INLINE Reals polynomial(Reals x, const std::array<double, count>& series) {
  static_assert(count % 2 == 0);
  const Reals square = x * x;
  Reals even = reals(series[count - 2]);
  Reals odd = reals(series[count - 1]);
  for (std::size_t k = count - 2; k > 0; k -= 2) {
    even = even * square + reals(series[k - 2]);
    odd = odd * square + reals(series[k - 1]);
  }
  return even + odd * x;
}

/// 2^n, from n + `rounder`.
HWY_INLINE Reals power_of_two(Reals rounded) {
  return as_reals(hn::ShiftLeft<52>(as_words(rounded) + words(1023)));
}

HWY_INLINE Reals exponential(Reals x) {
  static constexpr auto series = over_factorials<12>(2, 1, 1, 1);
  const auto vanishes = hn::Lt(x, reals(-708));
  x = hn::IfThenElse(hn::Gt(x, reals(710)), reals(710), hn::IfThenZeroElse(vanishes, x));

  const Reals n = (x * reals(std::numbers::log2e) + reals(rounder)) - reals(rounder);
  const Reals r = (x - n * reals(ln2_parts[0])) - n * reals(ln2_parts[1]);
  const Reals near_one = reals(1) + (r + r * r * polynomial(r, series));
  // In two factors, since 2^1024 overflows where the product may not.
  const Reals half = n * reals(0.5) + reals(rounder);
  const Reals rest = (n - (half - reals(rounder))) + reals(rounder);
  return hn::IfThenZeroElse(vanishes, near_one * power_of_two(half) * power_of_two(rest));
}

/// log(x * 2^shift), for x that is positive, finite and not subnormal.
HWY_INLINE Reals logarithm(Reals x, Reals shift = reals(0)) {
  static constexpr std::array<double, 10> series = {2. / 3,  2. / 5,  2. / 7,  2. / 9,  2. / 11,
                                                    2. / 13, 2. / 15, 2. / 17, 2. / 19, 2. / 21};
  // x = 2^n (1 + f), with 1 + f between sqrt(1/2) and sqrt(2).
  constexpr auto one = std::bit_cast<std::uint64_t>(1.0);
  constexpr auto lowest = std::bit_cast<std::uint64_t>(std::numbers::sqrt2 / 2);
  const Words exponent = hn::ShiftRight<52>(as_words(x) + words(one - lowest));
  const Reals f = as_reals(as_words(x) + words(one) - hn::ShiftLeft<52>(exponent)) - reals(1);
  const Reals n = as_reals(exponent | as_words(reals(rounder))) - reals(rounder + 1023) + shift;

  // log(1 + f) = 2 atanh(s), arranged so that the exact f is the largest term.
  const Reals s = f / (reals(2) + f);
  const Reals square = s * s;
  const Reals small = s * (f - square * polynomial(square, series)) - n * reals(ln2_parts[1]);
  return n * reals(ln2_parts[0]) + (f - small);
}

/// An angle of a whole number of quarter turns, plus at most pi / 4 either way.
struct Angle {
  Words quarters;
  Reals sine_of_rest;
  Reals cosine_of_rest;
};

HWY_INLINE Angle make_angle(Words quarters, Reals rest) {
  static constexpr auto sine_series = over_factorials<8>(3, 2, -1, -1);
  static constexpr auto cosine_series = over_factorials<8>(2, 2, -1, -1);
  const Reals square = rest * rest;
  return {quarters, rest + rest * square * polynomial(square, sine_series),
          reals(1) + square * polynomial(square, cosine_series)};
}

/// The sine of the angle plus `more` quarter turns: one more gives the cosine.
HWY_INLINE Reals sine_of(const Angle& angle, std::uint64_t more = 0) {
  const Words quarters = angle.quarters + words(more);
  const Words is_odd = words(0) - (quarters & words(1));
  const Words chosen =
      (is_odd & as_words(angle.cosine_of_rest)) | hn::AndNot(is_odd, as_words(angle.sine_of_rest));
  return as_reals(chosen ^ hn::ShiftLeft<62>(quarters & words(2)));
}

HWY_INLINE Reals sine(Reals x) {
  // All but the last have 26 bits, so their products with n are exact.
  constexpr std::array<double, 4> half_pi_parts = {0x1.921fb5p0, 0x1.110b46p-26, 0x1.1a6262p-54,
                                                   0x1.3145c06e0e689p-78};
  const Reals rounded = x * reals(2 * std::numbers::inv_pi) + reals(rounder);
  const Reals n = rounded - reals(rounder);
  const Reals exact = (x - n * reals(half_pi_parts[0])) - n * reals(half_pi_parts[1]);
  const Reals rest = (exact - n * reals(half_pi_parts[2])) - n * reals(half_pi_parts[3]);
  return hn::IfThenElse(hn::Le(hn::Abs(x), reals(0x1p27)),
                        sine_of(make_angle(as_words(rounded), rest)),
                        reals(std::numeric_limits<double>::quiet_NaN()));
}

}  // namespace shardwise::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
