// Conversions between float32 and the floats of 8 and 16 bits, held one to a 32-bit lane.
//
// Highway's own are no use here: depending on the target they truncate, or turn infinity and NaN
// into finite numbers. These round to nearest even, and give a NaN the bits that NumPy and
// ml_dtypes give it.

#if defined(SHARDWISE_KERNELS_SMALL_FLOAT_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef SHARDWISE_KERNELS_SMALL_FLOAT_INL
#undef SHARDWISE_KERNELS_SMALL_FLOAT_INL
#else
#define SHARDWISE_KERNELS_SMALL_FLOAT_INL
#endif

#include <hwy/highway.h>

#include <cstdint>
#include <type_traits>

HWY_BEFORE_NAMESPACE();
namespace shardwise::simd::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

template <class Storage, int fraction, bool infinite = true>
struct SmallFloat {
  using Bits = Storage;
  static constexpr int width = 8 * sizeof(Bits);
  static constexpr int fraction_bits = fraction;
  static constexpr int dropped_bits = 23 - fraction;
  static constexpr int bias = (1 << (width - fraction - 2)) - 1;

  static constexpr std::int32_t sign = 1 << (width - 1);
  static constexpr std::int32_t smallest_normal = 1 << fraction;
  /// The code after the largest finite one: infinity, or NaN in a format that has none.
  static constexpr std::int32_t overflow = sign - (infinite ? smallest_normal : 1);
  static constexpr std::int32_t nan = overflow | (smallest_normal / 2);
  /// Turns this format's exponent field into float32's, once it is in float32's place.
  static constexpr std::int32_t rebias = (127 - bias) << 23;
  /// The float32 that lies halfway between the largest finite value and `overflow`.
  static constexpr std::int32_t last_tie = ((2 * overflow - 1) << (dropped_bits - 1)) + rebias;
};

using Float8E4M3 = SmallFloat<std::uint8_t, 3, false>;
using Float8E5M2 = SmallFloat<std::uint8_t, 2>;
using Float16 = SmallFloat<std::uint16_t, 10>;
using BFloat16 = SmallFloat<std::uint16_t, 7>;

constexpr std::int32_t float32_infinity = 0x7f800000;
constexpr std::int32_t float32_quiet_bit = 0x00400000;
constexpr std::int32_t float32_nan = float32_infinity | float32_quiet_bit;
constexpr std::int32_t float32_magnitude = 0x7fffffff;

template <class D>
HWY_INLINE auto power_of_two(D /*d*/, int exponent) {
  return hn::BitCast(hn::Rebind<float, D>(), hn::Set(D(), (127 + exponent) << 23));
}

/// In the functions below, `d` describes int32 lanes, and a float32 travels as its bits.
template <class D>
HWY_INLINE auto is_nan(D d, hn::Vec<D> bits) {
  return hn::Gt(hn::And(bits, hn::Set(d, float32_magnitude)), hn::Set(d, float32_infinity));
}

/// Keeps only the sign of each NaN.
template <class D>
HWY_INLINE hn::Vec<D> drop_nan_payload(D d, hn::Vec<D> bits) {
  const auto sign = hn::AndNot(hn::Set(d, float32_magnitude), bits);
  return hn::IfThenElse(is_nan(d, bits), hn::Or(sign, hn::Set(d, float32_nan)), bits);
}

template <class Format, class D>
HWY_INLINE hn::Vec<D> decode(D d, hn::Vec<D> code) {
  if constexpr (std::is_same_v<Format, BFloat16>) {
    return hn::ShiftLeft<16>(code);
  } else {
    const auto magnitude = hn::And(code, hn::Set(d, Format::sign - 1));
    const auto sign = hn::ShiftLeft<32 - Format::width>(hn::Xor(code, magnitude));
    const auto shifted = hn::ShiftLeft<Format::dropped_bits>(magnitude);

    const auto normal = hn::Add(shifted, hn::Set(d, Format::rebias));
    const auto unit = power_of_two(d, 1 - Format::bias - Format::fraction_bits);
    const auto subnormal = hn::Mul(hn::ConvertTo(hn::Rebind<float, D>(), magnitude), unit);
    const auto finite = hn::IfThenElse(hn::Lt(magnitude, hn::Set(d, Format::smallest_normal)),
                                       hn::BitCast(d, subnormal), normal);

    auto special = hn::Or(shifted, hn::Set(d, float32_infinity));
    if constexpr (!std::is_same_v<Format, Float16>) special = drop_nan_payload(d, special);
    const auto is_finite = hn::Lt(magnitude, hn::Set(d, Format::overflow));
    return hn::Or(sign, hn::IfThenElse(is_finite, finite, special));
  }
}

template <class Format, class D>
HWY_INLINE hn::Vec<D> encode(D d, hn::Vec<D> bits) {
  constexpr int dropped = Format::dropped_bits;
  const auto one = hn::Set(d, 1);
  const auto magnitude = hn::And(bits, hn::Set(d, float32_magnitude));
  const auto sign = hn::And(hn::ShiftRight<32 - Format::width>(bits), hn::Set(d, Format::sign));
  const auto truncated = hn::ShiftRight<dropped>(magnitude);

  // Just under half a unit, plus one if the last kept bit is odd, carries exactly when rounding to
  // nearest even goes up. A carry out of the fraction raises the exponent, as it should.
  const auto offset = hn::Set(d, (1 << (dropped - 1)) - 1 - Format::rebias);
  auto code = hn::ShiftRight<dropped>(hn::Add(hn::Add(magnitude, offset), hn::And(truncated, one)));

  if constexpr (Format::rebias != 0) {
    // The last place of `anchor` is worth one subnormal step, so the addition does the rounding.
    const auto anchor = power_of_two(d, 1 - Format::bias + dropped);
    const auto sum = hn::Add(hn::BitCast(hn::Rebind<float, D>(), magnitude), anchor);
    const auto subnormal = hn::Sub(hn::BitCast(d, sum), hn::BitCast(d, anchor));
    const auto is_subnormal = hn::Lt(magnitude, hn::BitCast(d, power_of_two(d, 1 - Format::bias)));
    code = hn::IfThenElse(is_subnormal, subnormal, hn::Min(code, hn::Set(d, Format::overflow)));
  }

  auto nan = hn::Set(d, Format::nan);
  if constexpr (std::is_same_v<Format, Float16>) {
    // NumPy keeps the top of the payload, which must not become zero: that would be infinity.
    const auto payload = hn::And(truncated, hn::Set(d, Format::smallest_normal - 1));
    nan = hn::Or(hn::Set(d, Format::overflow), hn::Max(payload, one));
  }
  return hn::Or(sign, hn::IfThenElse(is_nan(d, bits), nan, code));
}

}  // namespace shardwise::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
