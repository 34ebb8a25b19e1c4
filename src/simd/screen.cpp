// A block whose sides have the same bits needs only a sum of squares. Any other takes `survey` and
// `fill_bins`. The other passes run only where those leave a question open, which they seldom
// do for values a few steps apart.

#include "simd/screen.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <cfloat>
#include <cmath>
#include <limits>

#include "simd/highway_config.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "simd/screen.cpp"
#include <hwy/cache_control.h>
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "simd/byte_counts-inl.hpp"
#include "simd/float_pairs-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace shardwise::simd::HWY_NAMESPACE {
namespace {

#if HWY_TARGET == HWY_SCALAR

// With one lane, float32 is no quicker than float64.
std::optional<Screened> screen_any(Scalar /*actual_type*/, Scalar /*expected_type*/,
                                   const std::byte* /*actual*/, const std::byte* /*expected*/,
                                   std::size_t /*count*/, ErrorLimits /*limits*/,
                                   ExponentCounts& /*counts*/) {
  return std::nullopt;
}

#else

using Ints = hn::RebindToSigned<Floats>;
using Halves = hn::Repartition<std::uint16_t, Floats>;

/// More than the few roundings to float32 that lie between an error and its test.
constexpr double margin = 0x1p-21;
/// Errors from 2**-100 up are too large for underflow to eat that margin.
constexpr int lowest_exponent = 127 - 100;
/// Beside a sum of squares above this, those that underflowed do not matter.
constexpr double least_squares = 0x1p-110;
/// A lane adds 32 terms in float32 and then starts again, so that no sum has 50 roundings.
constexpr std::size_t stretch = 32 * float_lanes;

float at_most(double value) {
  const auto nearest = static_cast<float>(std::min<double>(value, FLT_MAX));
  return nearest > value ? std::bit_cast<float>(std::bit_cast<int>(nearest) - 1) : nearest;
}

float at_least(double value) {
  const float below = at_most(value);
  return below < value ? std::bit_cast<float>(std::bit_cast<int>(below) + 1) : below;
}

HWY_INLINE double wide_sum(FloatVector parts) {
  const hn::Repartition<double, Floats> wide;
  const hn::Half<Floats> half;
  return hn::GetLane(
      hn::SumOfLanes(wide, hn::Add(hn::PromoteTo(wide, hn::LowerHalf(half, parts)),
                                   hn::PromoteTo(wide, hn::UpperHalf(half, parts)))));
}

/// Floats above zero are ordered as their bits are, and more ports compare integers.
HWY_INLINE hn::Vec<Ints> bits_of(FloatVector values) { return hn::BitCast(Ints(), values); }
HWY_INLINE float highest(hn::Vec<Ints> bits) {
  return std::bit_cast<float>(hn::GetLane(hn::MaxOfLanes(Ints(), bits)));
}
HWY_INLINE hn::Vec<Ints> ones_if(hn::Mask<Floats> mask) {
  return bits_of(hn::VecFromMask(Floats(), mask));
}
HWY_INLINE std::size_t total_of(hn::Vec<Ints> counts) {
  return static_cast<std::size_t>(hn::GetLane(hn::SumOfLanes(Ints(), counts)));
}

/// The sum of squares of either side. Empty unless their bits are the same, and float32 holds it.
template <class Pair>
std::optional<double> squares_if_same(Pair sides) {
  const Floats d;
  const auto none = hn::Zero(Bytes());
  FloatVector squares = hn::Zero(d);
  auto seen = none;
  auto differences = none;
  const auto look = [&](auto a, auto e) HWY_ATTR {
    differences = hn::Or(differences, hn::BitCast(Bytes(), hn::Xor(a, e)));
    seen = hn::Or(seen, hn::BitCast(Bytes(), hn::Add(e, e)));  // Without the sign.
  };
  // Most blocks that differ do so at once.
  sides.with_bits(0, look);
  if (!hn::AllTrue(Bytes(), hn::Eq(differences, none))) return std::nullopt;
  for (std::size_t begin = 0; begin < sides.count; begin += 4 * stretch) {
    std::array<FloatVector, 4> parts;
    parts.fill(hn::Zero(d));
    const std::size_t end = std::min(sides.count, begin + 4 * stretch);
    for (std::size_t i = begin; i < end; i += 4 * float_lanes) {
      sides.prefetch(i);
      HWY_UNROLL(2)
      for (std::size_t k = 0; k < parts.size(); k += 2) {
        sides.with_bits(i + k * float_lanes, look);
        const auto [low, high] = sides.expected_at(i + k * float_lanes);
        parts[k] = hn::MulAdd(low, low, parts[k]);
        parts[k + 1] = hn::MulAdd(high, high, parts[k + 1]);
      }
    }
    if (!hn::AllTrue(Bytes(), hn::Eq(differences, none))) return std::nullopt;
    squares = hn::Add(squares, hn::Add(hn::Add(parts[0], parts[1]), hn::Add(parts[2], parts[3])));
  }
  const double total = wide_sum(squares);
  if (std::isfinite(total) && total > least_squares) return total;
  return hn::AllTrue(Bytes(), hn::Eq(seen, none)) ? std::optional(0.0) : std::nullopt;
}

/// What the errors may add to the records that depend on the expected values.
struct Excess {
  /// No error - rtol |expected| is larger.
  double bound = 0;
  bool may_raise_rel = false;
};

template <class Pair>
class ExcessFinder {
 public:
  HWY_INLINE explicit ExcessFinder(ErrorLimits limits)
      : rtol_(hn::Set(Floats(), at_most(limits.rtol * (1 - margin)))),
        rel_(hn::Set(Floats(), rel_to_test(limits.known_rel))),
        over_rtol_(hn::Zero(Ints())),
        over_rel_(hn::Zero(Ints())) {}

  HWY_INLINE void add(FloatVector error, FloatVector expected) {
    const FloatVector size = hn::Abs(expected);
    over_rtol_ = hn::Max(over_rtol_, bits_of(hn::NegMulAdd(rtol_, size, error)));
    // The minimum leaves out an expected value of zero.
    over_rel_ =
        hn::Max(over_rel_, hn::Min(bits_of(hn::NegMulAdd(rel_, size, error)), bits_of(size)));
  }
  [[nodiscard]] HWY_INLINE Excess result() const {
    return {highest(over_rtol_) * (1 + margin), highest(over_rel_) > 0};
  }

 private:
  static float rel_to_test(double known) {
    // Floats of 16 bits meet their record again and again. But their relative errors below 1/4 are
    // fractions more than 2**-24 apart, so none lies between the record and the next float32.
    return Pair::is_short && known < 0.25 ? at_least(known) : at_most(known * (1 - margin));
  }

  FloatVector rtol_;
  FloatVector rel_;
  hn::Vec<Ints> over_rtol_;
  hn::Vec<Ints> over_rel_;
};

struct Survey {
  BlockSums sums;
  float max_abs;
  std::size_t zeros;
  /// The largest difference between two values' bits, as integers.
  std::uint64_t most_apart;
  /// For float32 alone, which waits on memory here and so has the time.
  Excess excess;
};

/// Writes the errors' exponent fields, in any order.
template <class Pair>
HWY_NOINLINE Survey survey(Pair sides, ErrorLimits limits, std::uint8_t* exponents) {
  const Floats d;
  const typename Pair::Codes codes;
  const hn::RebindToSigned<decltype(codes)> with_sign;
  ExcessFinder<Pair> excess(Pair::is_short ? ErrorLimits() : limits);
  std::array<FloatVector, 4> totals;
  totals.fill(hn::Zero(d));
  auto max_abs = hn::Zero(Ints());
  auto zeros = hn::Zero(codes);
  auto apart = hn::Zero(codes);
  const auto count_zeros = [&](auto errors) HWY_ATTR {
    zeros = hn::Sub(zeros, hn::VecFromMask(codes, hn::Eq(errors, hn::Zero(codes))));
  };

  for (std::size_t begin = 0; begin < sides.count; begin += stretch) {
    FloatVector actual_squares = hn::Zero(d);
    FloatVector expected_squares = hn::Zero(d);
    FloatVector errors = hn::Zero(d);
    FloatVector error_squares = hn::Zero(d);
    const auto error_of = [&](FloatVector a, FloatVector e) HWY_ATTR {
      const FloatVector error = hn::Abs(hn::Sub(a, e));
      actual_squares = hn::MulAdd(a, a, actual_squares);
      expected_squares = hn::MulAdd(e, e, expected_squares);
      errors = hn::Add(errors, error);
      error_squares = hn::MulAdd(error, error, error_squares);
      max_abs = hn::Max(max_abs, bits_of(error));
      const auto bits = hn::BitCast(hn::RebindToUnsigned<Floats>(), error);
      if constexpr (!Pair::is_short) {
        count_zeros(bits);
        excess.add(error, e);
      }
      return bits;
    };
    // The top 16 bits of two vectors' errors.
    const auto heads_at = [&](std::size_t i) HWY_ATTR {
      sides.with_bits(i, [&](auto a, auto e) HWY_ATTR {
        apart = hn::Max(apart, hn::BitCast(codes, hn::Abs(hn::BitCast(with_sign, hn::Sub(a, e)))));
      });
      const auto a = sides.actual_at(i);
      const auto e = sides.expected_at(i);
      const auto low = hn::ShiftRight<16>(error_of(a.low, e.low));
      const auto heads =
          hn::OddEven(hn::BitCast(Halves(), error_of(a.high, e.high)), hn::BitCast(Halves(), low));
      if constexpr (Pair::is_short) count_zeros(heads);
      return heads;
    };

    const std::size_t end = std::min(sides.count, begin + stretch);
    for (std::size_t i = begin; i < end; i += 4 * float_lanes) {
      sides.prefetch(i);
      const auto low = hn::ShiftRight<7>(heads_at(i));
      const auto high = heads_at(i + 2 * float_lanes);
      const auto both = hn::Or(low, hn::And(hn::Add(high, high), hn::Set(Halves(), 0xFF00)));
      hn::Store(hn::BitCast(Bytes(), both), Bytes(), exponents + i);
    }
    totals[0] = hn::Add(totals[0], actual_squares);
    totals[1] = hn::Add(totals[1], expected_squares);
    totals[2] = hn::Add(totals[2], errors);
    totals[3] = hn::Add(totals[3], error_squares);
  }
  return {{.actual_squares = wide_sum(totals[0]),
           .expected_squares = wide_sum(totals[1]),
           .errors = wide_sum(totals[2]),
           .error_squares = wide_sum(totals[3])},
          highest(max_abs),
          hn::GetLane(hn::SumOfLanes(codes, zeros)),
          hn::GetLane(hn::MaxOfLanes(codes, apart)),
          Pair::is_short ? Excess() : excess.result()};
}

/// As `count_steps`, for codes of 16 bits.
class StepCounter {
 public:
  HWY_INLINE StepCounter() : apart_(hn::Zero(Halves())), across_(hn::Zero(Halves())) {}

  HWY_INLINE void add(hn::Vec<Halves> a, hn::Vec<Halves> e) {
    const hn::RebindToSigned<Halves> with_sign;
    const auto x = hn::And(a, hn::Set(Halves(), 0x7FFF));
    const auto y = hn::And(e, hn::Set(Halves(), 0x7FFF));
    const auto opposite = hn::BroadcastSignBit(hn::BitCast(with_sign, hn::Xor(a, e)));
    apart_ = hn::Max(apart_, hn::BitCast(Halves(), hn::Abs(hn::BitCast(with_sign, hn::Sub(x, y)))));
    across_ = hn::Max(across_, hn::And(hn::BitCast(Halves(), opposite), hn::Add(x, y)));
  }
  [[nodiscard]] HWY_INLINE std::uint64_t most() const {
    return hn::GetLane(hn::MaxOfLanes(Halves(), hn::Max(apart_, across_)));
  }
  [[nodiscard]] HWY_INLINE std::uint64_t most_in_magnitude() const {
    return hn::GetLane(hn::MaxOfLanes(Halves(), apart_));
  }

 private:
  hn::Vec<Halves> apart_;
  hn::Vec<Halves> across_;
};

struct CloserLook {
  Excess excess;
  std::uint64_t most_steps;
  bool are_differences_exact;
};

/// What the survey leaves out for floats of 16 bits.
template <class Pair>
HWY_NOINLINE CloserLook look_closer(Pair sides, ErrorLimits limits) {
  ExcessFinder<Pair> excess(limits);
  StepCounter steps;
  for (std::size_t i = 0; i < sides.count; i += 2 * float_lanes) {
    sides.with_bits(i, [&](auto x, auto y) HWY_ATTR { steps.add(x, y); });
    const TwoVectors a = sides.actual_at(i);
    const TwoVectors e = sides.expected_at(i);
    excess.add(hn::Abs(hn::Sub(a.low, e.low)), e.low);
    excess.add(hn::Abs(hn::Sub(a.high, e.high)), e.high);
  }
  // The digits of both values, and a carry, must fit in 24 bits.
  constexpr unsigned fraction = Pair::Format::fraction_bits;
  return {excess.result(), steps.most(), steps.most_in_magnitude() <= (22 - fraction) << fraction};
}

/// With the float32 side rounded to bfloat16. It cannot overflow, since its squares did not.
HWY_NOINLINE std::uint64_t count_mixed_steps(const std::byte* narrow, const std::byte* wide,
                                             std::size_t count) {
  const hn::RebindToUnsigned<Floats> words;
  const auto rounded = [&](std::size_t i) HWY_ATTR {
    const auto bits = load_vector(words, wide + 4 * i);
    const auto odd = hn::And(hn::ShiftRight<16>(bits), hn::Set(words, 1));
    return hn::BitCast(Halves(), hn::Add(hn::Add(bits, hn::Set(words, 0x7FFF)), odd));
  };
  StepCounter steps;
  for (std::size_t i = 0; i < count; i += 2 * float_lanes) {
    steps.add(load_vector(Halves(), narrow + 2 * i),
              hn::ConcatOdd(Halves(), rounded(i + float_lanes), rounded(i)));
  }
  return steps.most();
}

/// The sides must be of like size, since their products come from the three sums of squares.
bool is_trusty(const Survey& found) {
  const auto [least, most] = std::minmax(found.sums.actual_squares, found.sums.expected_squares);
  return std::isfinite(least + most + found.sums.error_squares) && least > least_squares &&
         most < 16 * least && (found.max_abs == 0 || found.sums.error_squares > least_squares);
}

/// A bound on errors that may have been rounded. Empty if one was rounded to a power of two, and so
/// may belong in the bin below.
template <class Pair>
HWY_NOINLINE std::optional<float> bound_rounded(Pair sides) {
  auto bound = hn::Zero(Ints());
  auto doubts = bound;
  sides.for_each([&](FloatVector a, FloatVector e) HWY_ATTR {
    const FloatVector difference = hn::Sub(a, e);
    // Whichever of these starts from the larger value is exact.
    const auto rounded =
        ones_if(hn::Or(hn::Ne(hn::Sub(a, difference), e), hn::Ne(hn::Add(e, difference), a)));
    const auto error = bits_of(hn::Abs(difference));
    bound = hn::Max(bound, hn::Sub(error, rounded));
    const auto is_power = hn::Eq(hn::And(error, hn::Set(Ints(), 0x7FFFFF)), hn::Zero(Ints()));
    doubts = hn::Or(doubts, hn::IfThenElseZero(is_power, rounded));
  });
  return total_of(doubts) == 0 ? std::optional(highest(bound)) : std::nullopt;
}

/// Counts with a tolerance a little lower and one a little higher. Empty if they disagree.
template <class Pair>
HWY_NOINLINE std::optional<std::size_t> count_mismatches(Pair sides, ErrorLimits limits) {
  const Floats d;
  const FloatVector low_rtol = hn::Set(d, at_most(limits.rtol * (1 - margin)));
  const FloatVector low_atol = hn::Set(d, at_most(limits.atol * (1 - margin)));
  const FloatVector high_rtol = hn::Set(d, at_least(limits.rtol * (1 + margin)));
  const FloatVector high_atol = hn::Set(d, at_least(limits.atol * (1 + margin)));
  auto maybe = hn::Zero(Ints());
  auto surely = maybe;
  sides.for_each([&](FloatVector a, FloatVector e) HWY_ATTR {
    const FloatVector error = hn::Abs(hn::Sub(a, e));
    maybe = hn::Sub(maybe, ones_if(hn::Gt(error, hn::MulAdd(low_rtol, hn::Abs(e), low_atol))));
    surely = hn::Sub(surely, ones_if(hn::Gt(error, hn::MulAdd(high_rtol, hn::Abs(e), high_atol))));
  });
  const std::size_t count = total_of(surely);
  return count == total_of(maybe) ? std::optional(count) : std::nullopt;
}

/// How many errors have each exponent, from the largest down.
struct Bins {
  /// No error but zero is smaller.
  [[nodiscard]] double least() const {
    std::size_t used = size;
    while (used > 0 && counts[used - 1] == 0) --used;
    return std::bit_cast<double>((top + 1 - used) << 52);
  }
  void add_to(ExponentCounts& all) const {
    for (std::size_t depth = 0; depth < size; ++depth) all[top - depth] += counts[depth];
  }

  std::uint64_t top;  ///< As float64's exponent field has it.
  std::size_t size;
  std::array<std::uint16_t, 256> counts;
};

/// `left` of the errors are not zero. False if one of those is too small to be trusted.
bool fill_bins(std::span<const std::uint8_t> exponents, float max_abs, std::size_t left,
               Bins& bins) {
  const int top = std::bit_cast<int>(max_abs) >> 23;
  bins.top = top + 1023 - 127;
  for (bins.size = 0; left > 0; bins.size += counted_together) {
    const int from = top - static_cast<int>(bins.size);
    if (from - counted_together < lowest_exponent) return false;
    left -= count_down_from(from, exponents, &bins.counts[bins.size]);
  }
  return true;
}

/// Values at most a binade apart have a relative error of at most their steps times epsilon, unless
/// the expected one is subnormal, which would make its error tiny.
template <class Format>
bool is_excess_ruled_out(std::uint64_t most_steps, double least_error, ErrorLimits limits) {
  constexpr double epsilon = 1.0 / (1 << Format::fraction_bits);
  constexpr double subnormal_step = std::is_same_v<Format, Float16> ? 0x1p-24 : 0x1p-133;
  const auto steps = static_cast<double>(most_steps);
  return steps * epsilon <= std::min(limits.rtol, limits.known_rel) &&
         least_error > steps * subnormal_step;
}

template <class Pair>
std::optional<Screened> screen(Pair sides, ErrorLimits limits, ExponentCounts& counts) {
  if (const auto squares = squares_if_same(sides)) {
    return Screened{.sums = {*squares, *squares, *squares}, .zeros = sides.count};
  }
  HWY_ALIGN std::array<std::uint8_t, error_block> exponents;
  const Survey found = survey(sides, limits, exponents.data());
  Bins bins;
  if (!is_trusty(found) ||
      !fill_bins({exponents.data(), sides.count}, found.max_abs, sides.count - found.zeros, bins)) {
    return std::nullopt;
  }

  // Such values have one sign and lie within a factor of two, so that they subtract exactly.
  bool is_exact = found.most_apart <= 1U << Pair::Format::fraction_bits;
  auto steps = is_exact ? std::optional(found.most_apart) : std::nullopt;
  Excess excess = found.excess;
  if constexpr (Pair::is_short) {
    if (!is_exact || !is_excess_ruled_out<typename Pair::Format>(*steps, bins.least(), limits)) {
      const CloserLook closer = look_closer(sides, limits);
      excess = closer.excess;
      steps = closer.most_steps;
      is_exact = closer.are_differences_exact;
    }
  } else if constexpr (std::is_same_v<Pair, Sides<BFloat16, Float32> >) {
    steps = count_mixed_steps(sides.actual, sides.expected, sides.count);
  }
  const auto bound = is_exact ? found.max_abs : bound_rounded(sides);
  if (!bound) return std::nullopt;
  bins.add_to(counts);

  Screened result{.sums = found.sums,
                  .abs_bound = *bound,
                  .excess_bound = std::min<double>(*bound, excess.bound),
                  .may_raise_rel = excess.may_raise_rel,
                  .zeros = found.zeros,
                  .most_steps = steps};
  // Summed for themselves, the products' rounding would swamp 1 - cosine.
  BlockSums& sums = result.sums;
  sums.products = (sums.actual_squares + sums.expected_squares - sums.error_squares) / 2;
  if (result.excess_bound > limits.atol) result.mismatches = count_mismatches(sides, limits);
  return result;
}

std::optional<Screened> screen_any(Scalar actual_type, Scalar expected_type,
                                   const std::byte* actual, const std::byte* expected,
                                   std::size_t count, ErrorLimits limits, ExponentCounts& counts) {
  const auto as = [&](auto sides) HWY_ATTR { return screen(sides, limits, counts); };
  if (actual_type != expected_type) return as(Sides<BFloat16, Float32>{actual, expected, count});
  if (actual_type == Scalar::bfloat16) return as(Sides<BFloat16>{actual, expected, count});
  if (actual_type == Scalar::float16) return as(Sides<Float16>{actual, expected, count});
  return as(Sides<Float32>{actual, expected, count});
}

#endif

}  // namespace
}  // namespace shardwise::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace shardwise::simd {

HWY_EXPORT(screen_any);

std::optional<Screened> screen_errors(Scalar actual_type, Scalar expected_type,
                                      const std::byte* actual, const std::byte* expected,
                                      std::size_t count, ErrorLimits limits,
                                      ExponentCounts& counts) {
  return HWY_DYNAMIC_DISPATCH(screen_any)(actual_type, expected_type, actual, expected, count,
                                          limits, counts);
}

}  // namespace shardwise::simd
#endif
