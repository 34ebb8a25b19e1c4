#include "simd/errors.hpp"

#include <algorithm>
#include <bit>
#include <limits>

#include "simd/highway_config.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "simd/errors.cpp"
#include <hwy/cache_control.h>
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "simd/vector_io-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace shardwise::simd::HWY_NAMESPACE {
namespace {

using Doubles = hn::ScalableTag<double>;
using Words = hn::RebindToUnsigned<Doubles>;
using Vector = hn::Vec<Doubles>;
constexpr std::size_t lanes = hn::MaxLanes(Doubles());

template <class Real>
HWY_INLINE Vector load_wide(const std::byte* from) {
  if constexpr (std::is_same_v<Real, double>) {
    return load_vector(Doubles(), from);
  } else {
    return hn::PromoteTo(Doubles(), load_vector(hn::Rebind<float, Doubles>(), from));
  }
}

struct Complex {
  Vector real;
  Vector imaginary;
};

template <class Real>
HWY_INLINE Complex load_complex(const std::byte* from) {
  const Vector low = load_wide<Real>(from);
  const Vector high = load_wide<Real>(from + lanes * sizeof(Real));
#if HWY_TARGET == HWY_SCALAR
  return {low, high};
#else
  return {hn::ConcatEven(Doubles(), high, low), hn::ConcatOdd(Doubles(), high, low)};
#endif
}

template <class Real>
HWY_INLINE Vector modulus(Vector x, Vector y) {
  const Doubles d;
  const auto root = [](Vector p, Vector q)
                        HWY_ATTR { return hn::Sqrt(hn::Add(hn::Mul(p, p), hn::Mul(q, q))); };
  if constexpr (std::is_same_v<Real, float>) return root(x, y);
  // The squares of a tiny difference would vanish, and it would pass for no difference.
  const auto tiny = hn::Lt(hn::Max(hn::Abs(x), hn::Abs(y)), hn::Set(d, 0x1p-400));
  const Vector up = hn::IfThenElse(tiny, hn::Set(d, 0x1p600), hn::Set(d, 1));
  const Vector down = hn::IfThenElse(tiny, hn::Set(d, 0x1p-600), hn::Set(d, 1));
  return hn::Mul(root(hn::Mul(x, up), hn::Mul(y, up)), down);
}

/// Unless it is `full`, no mismatch is marked, and `max_rel` is only the largest of
/// error - known_rel |expected|.
template <class Real, std::size_t parts, bool full>
ErrorSums pass(const std::byte* actual, const std::byte* expected, ErrorLimits limits,
               std::span<double> errors) {
  constexpr std::size_t size = parts * sizeof(Real);
  const Doubles d;
  const Vector zero = hn::Zero(d);
  Vector actual_squares = zero;
  Vector expected_squares = zero;
  Vector products = zero;
  Vector sum = zero;
  Vector error_squares = zero;
  Vector max_abs = zero;
  Vector max_rel = zero;
  Vector max_excess = zero;
  auto mismatches = hn::Zero(Words());
  const auto multiply = [&](Vector a, Vector e) HWY_ATTR {
    actual_squares = hn::MulAdd(a, a, actual_squares);
    expected_squares = hn::MulAdd(e, e, expected_squares);
    products = hn::MulAdd(a, e, products);
  };

  double* const out = errors.data();
  const std::size_t count = errors.size();
  for (std::size_t i = 0; i < count; i += lanes) {
    Vector error;
    Vector magnitude;
    if constexpr (parts == 1) {
      const Vector a = load_wide<Real>(actual + i * size);
      const Vector e = load_wide<Real>(expected + i * size);
      multiply(a, e);
      error = hn::Abs(hn::Sub(a, e));
      magnitude = hn::Abs(e);
    } else {
      const Complex a = load_complex<Real>(actual + i * size);
      const Complex e = load_complex<Real>(expected + i * size);
      multiply(a.real, e.real);
      multiply(a.imaginary, e.imaginary);
      error = modulus<Real>(hn::Sub(a.real, e.real), hn::Sub(a.imaginary, e.imaginary));
      magnitude = modulus<Real>(e.real, e.imaginary);
    }
    // The next block arrives while the later passes work on this one.
    hwy::Prefetch(actual + (i + error_block) * size);
    hwy::Prefetch(expected + (i + error_block) * size);

    const Vector relative = hn::Mul(hn::Set(d, limits.rtol), magnitude);
    sum = hn::Add(sum, error);
    error_squares = hn::MulAdd(error, error, error_squares);
    max_abs = hn::Max(max_abs, error);
    max_excess = hn::Max(max_excess, hn::Sub(error, relative));
    if constexpr (full) {
      const Vector limit = hn::Add(hn::Set(d, limits.atol), relative);
      const auto over = hn::BitCast(Words(), hn::VecFromMask(d, hn::Gt(error, limit)));
      mismatches = hn::Sub(mismatches, over);
      hn::StoreU(hn::Or(error, hn::BitCast(d, hn::ShiftLeft<63>(over))), d, out + i);
      max_rel =
          hn::Max(max_rel, hn::IfThenZeroElse(hn::Eq(magnitude, zero), hn::Div(error, magnitude)));
    } else {
      hn::StoreU(error, d, out + i);
      max_rel = hn::Max(max_rel, hn::NegMulAdd(hn::Set(d, limits.known_rel), magnitude, error));
    }
  }

  const auto total = [](Vector v) HWY_ATTR { return hn::GetLane(hn::SumOfLanes(Doubles(), v)); };
  const auto most = [](Vector v) HWY_ATTR { return hn::GetLane(hn::MaxOfLanes(Doubles(), v)); };
  return {{total(actual_squares), total(expected_squares), total(products), total(sum),
           total(error_squares)},
          most(max_abs),
          most(max_rel),
          most(max_excess),
          hn::GetLane(hn::SumOfLanes(Words(), mismatches))};
}

template <class Real, std::size_t parts>
ErrorSums measure(const std::byte* actual, const std::byte* expected, ErrorLimits limits,
                  std::span<double> errors) {
  // Products of float64 values may underflow, and the short pass would then miss a record.
  if (std::is_same_v<Real, float> && limits.known_rel > 0) {
    limits.known_rel *= 1 - 0x1p-50;  // More than any rounding below.
    const ErrorSums sums = pass<float, parts, false>(actual, expected, limits, errors);
    if (sums.max_rel == 0 && (sums.max_excess < limits.atol || sums.max_excess == 0)) return sums;
  }
  return pass<Real, parts, true>(actual, expected, limits, errors);
}

ErrorSums measure_any(Scalar type, const std::byte* actual, const std::byte* expected,
                      ErrorLimits limits, std::span<double> errors) {
  const auto typed = type == Scalar::float32     ? measure<float, 1>
                     : type == Scalar::float64   ? measure<double, 1>
                     : type == Scalar::complex64 ? measure<float, 2>
                                                 : measure<double, 2>;
  return typed(actual, expected, limits, errors);
}

int exponent_of(double value) {
  return static_cast<int>(std::bit_cast<std::uint64_t>(value) << 1 >> 53);
}

/// Counts, one by one, the errors whose exponent is at most `highest`.
std::size_t count_rest(std::span<const double> errors, int highest, ExponentCounts& counts) {
  std::size_t zeros = 0;
  for (const double error : errors) {
    if (error == 0) {
      ++zeros;
    } else if (const int exponent = exponent_of(error); exponent <= highest) {
      ++counts[exponent];
    }
  }
  return zeros;
}

#if HWY_TARGET == HWY_SCALAR

std::size_t count_by_exponent(std::span<const double> errors, double max_abs,
                              ExponentCounts& counts) {
  return count_rest(errors, exponent_of(max_abs), counts);
}

#else

using Bytes = hn::ScalableTag<std::uint8_t>;
using Halves = hn::ScalableTag<std::uint16_t>;

/// The top 16 bits of four vectors' errors, in any order.
HWY_INLINE hn::Vec<Halves> heads_of(const double* errors) {
  const hn::Repartition<std::uint32_t, Doubles> d;
  const auto pair = [&](std::size_t at) HWY_ATTR {
    const auto first = hn::BitCast(Words(), hn::LoadU(Doubles(), errors + at));
    const auto second = hn::BitCast(d, hn::LoadU(Doubles(), errors + at + lanes));
    return hn::OddEven(second, hn::BitCast(d, hn::ShiftRight<32>(first)));
  };
  return hn::Or(hn::BitCast(Halves(), hn::ShiftRight<16>(pair(0))),
                hn::BitCast(Halves(), hn::And(pair(2 * lanes), hn::Set(d, 0xFFFF0000))));
}

/// How far each exponent of four vectors is below `top`, up to 255.
HWY_INLINE hn::Vec<Halves> depths_of(const double* errors, int top) {
  const auto exponents = hn::ShiftRight<5>(hn::ShiftLeft<1>(heads_of(errors)));
  return hn::Min(hn::Sub(hn::Set(Halves(), static_cast<std::uint16_t>(top)), exponents),
                 hn::Set(Halves(), 255));
}

std::size_t total_of(hn::Vec<Bytes> counts) {
  return hn::GetLane(hn::SumOfLanes(Words(), hn::SumsOf8(counts)));
}

// Adding to a table costs a store for each element. But a block's errors span few exponents, so it
// is quicker to pack them into bytes and count each value with whole vectors, from the top down.
std::size_t count_by_exponent(std::span<const double> errors, double max_abs,
                              ExponentCounts& counts) {
  constexpr std::size_t bytes = 8 * lanes;
  constexpr int together = 4;
  constexpr int deepest = 48;
  static_assert(error_block / bytes <= 255, "a lane's count must fit a byte");
  const int top = exponent_of(max_abs);
  if (top < deepest) return count_rest(errors, top, counts);

  HWY_ALIGN std::array<std::uint8_t, error_block> depths;
  auto zeros = hn::Zero(Words());
  for (std::size_t i = 0; i < errors.size(); i += bytes) {
    const auto low = depths_of(&errors[i], top);
    const auto high = hn::ShiftLeft<8>(depths_of(&errors[i + 4 * lanes], top));
    hn::Store(hn::BitCast(Bytes(), hn::Or(low, high)), Bytes(), &depths[i]);
    HWY_UNROLL(8)
    for (std::size_t j = 0; j < bytes; j += lanes) {
      const auto is_zero = hn::Eq(hn::LoadU(Doubles(), &errors[i + j]), hn::Zero(Doubles()));
      zeros = hn::Sub(zeros, hn::BitCast(Words(), hn::VecFromMask(Doubles(), is_zero)));
    }
  }
  const std::size_t zero_count = hn::GetLane(hn::SumOfLanes(Words(), zeros));

  std::size_t left = errors.size() - zero_count;
  for (int depth = 0; left > 0 && depth < deepest; depth += together) {
    std::array<hn::Vec<Bytes>, together> found;
    found.fill(hn::Zero(Bytes()));
    for (std::size_t i = 0; i < errors.size(); i += bytes) {
      const auto some = hn::Load(Bytes(), &depths[i]);
      HWY_UNROLL(4)
      for (int k = 0; k < together; ++k) {
        const auto here = hn::Eq(some, hn::Set(Bytes(), static_cast<std::uint8_t>(depth + k)));
        found[k] = hn::Sub(found[k], hn::VecFromMask(Bytes(), here));
      }
    }
    for (int k = 0; k < together; ++k) {
      const std::size_t count = total_of(found[k]);
      counts[top - depth - k] += count;
      left -= count;
    }
  }
  if (left > 0) count_rest(errors, top - deepest, counts);
  return zero_count;
}

#endif

/// Inlined, it would make GCC keep the caller's accumulators in memory.
template <class D>
HWY_NOINLINE std::uint64_t highest_lane(D d, hn::Vec<D> vector) {
  std::array<hn::TFromD<D>, hn::MaxLanes(D())> values;
  hn::StoreU(vector, d, values.data());
  return *std::max_element(values.begin(), values.end());
}

template <class Bits>
Steps steps_between(const std::byte* actual, const std::byte* expected, std::size_t count) {
  const hn::ScalableTag<Bits> d;
  const hn::RebindToSigned<decltype(d)> with_sign;
  const auto magnitude = hn::Set(d, std::numeric_limits<Bits>::max() >> 1);
  auto most = hn::Zero(d);
  auto largest = hn::Zero(d);
  for (std::size_t at = 0; at < count * sizeof(Bits); at += hn::Lanes(d) * sizeof(Bits)) {
    const auto a = load_vector(d, actual + at);
    const auto e = load_vector(d, expected + at);
    const auto high = hn::Max(hn::And(a, magnitude), hn::And(e, magnitude));
    const auto low = hn::Min(hn::And(a, magnitude), hn::And(e, magnitude));
    const auto opposite = hn::Lt(hn::BitCast(with_sign, hn::Xor(a, e)), hn::Zero(with_sign));
    // high - low, or high + low across zero.
    const auto twice = hn::IfThenElseZero(hn::RebindMask(d, opposite), hn::Add(low, low));
    most = hn::Max(most, hn::Add(hn::Sub(high, low), twice));
    largest = hn::Max(largest, high);
  }
  return {highest_lane(d, most), highest_lane(d, largest)};
}

Steps steps_of_width(std::size_t width, const std::byte* actual, const std::byte* expected,
                     std::size_t count) {
  const auto typed = width == 1   ? steps_between<std::uint8_t>
                     : width == 2 ? steps_between<std::uint16_t>
                     : width == 4 ? steps_between<std::uint32_t>
                                  : steps_between<std::uint64_t>;
  return typed(actual, expected, count);
}

}  // namespace
}  // namespace shardwise::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace shardwise::simd {

HWY_EXPORT(measure_any);
HWY_EXPORT(count_by_exponent);
HWY_EXPORT(steps_of_width);

ErrorSums measure_errors(Scalar type, const std::byte* actual, const std::byte* expected,
                         ErrorLimits limits, std::span<double> errors) {
  return HWY_DYNAMIC_DISPATCH(measure_any)(type, actual, expected, limits, errors);
}

std::size_t count_exponents(std::span<const double> errors, double max_abs,
                            ExponentCounts& counts) {
  if (max_abs == 0) return errors.size();
  return HWY_DYNAMIC_DISPATCH(count_by_exponent)(errors, max_abs, counts);
}

Steps count_steps(std::size_t width, const std::byte* actual, const std::byte* expected,
                  std::size_t count) {
  return HWY_DYNAMIC_DISPATCH(steps_of_width)(width, actual, expected, count);
}

}  // namespace shardwise::simd
#endif
