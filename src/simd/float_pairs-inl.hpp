// Reads the two sides of a block of narrow floats as float32, two vectors at a time.

#if defined(SHARDWISE_KERNELS_FLOAT_PAIRS_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef SHARDWISE_KERNELS_FLOAT_PAIRS_INL
#undef SHARDWISE_KERNELS_FLOAT_PAIRS_INL
#else
#define SHARDWISE_KERNELS_FLOAT_PAIRS_INL
#endif

#include <hwy/cache_control.h>
#include <hwy/highway.h>

#include <cstddef>
#include <cstdint>
#include <type_traits>

#include "simd/small_float-inl.hpp"
#include "simd/vector_io-inl.hpp"

#if HWY_TARGET != HWY_SCALAR
HWY_BEFORE_NAMESPACE();
namespace shardwise::simd::HWY_NAMESPACE {

using Floats = hn::ScalableTag<float>;
using FloatVector = hn::Vec<Floats>;
constexpr std::size_t float_lanes = hn::MaxLanes(Floats());

struct Float32 {
  using Bits = std::uint32_t;
  static constexpr int fraction_bits = 23;
};

struct TwoVectors {
  FloatVector low;
  FloatVector high;
};

/// From element `i` on. bfloat16 is quicker to load if it need not be `in_order`.
template <class Format, bool in_order>
HWY_INLINE TwoVectors load_floats(const std::byte* values, std::size_t i) {
  constexpr std::size_t size = sizeof(typename Format::Bits);
  const Floats d;
  const std::byte* from = values + i * size;
  if constexpr (std::is_same_v<Format, BFloat16> && !in_order) {
    const hn::RebindToUnsigned<Floats> words;
    const auto both = load_vector(words, from);
    return {hn::BitCast(d, hn::ShiftLeft<16>(both)),
            hn::BitCast(d, hn::And(both, hn::Set(words, 0xFFFF0000)))};
  } else {
    const auto one = [&](const std::byte* at) HWY_ATTR {
      if constexpr (std::is_same_v<Format, Float32>) {
        return load_vector(d, at);
      } else {
        const auto codes = load_vector(hn::Rebind<std::uint16_t, Floats>(), at);
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX2 && !defined(HWY_DISABLE_F16C)
        // Here Highway's conversion is the processor's, which keeps infinity and NaN.
        if constexpr (std::is_same_v<Format, Float16>) {
          return hn::PromoteTo(d, hn::BitCast(hn::Rebind<hwy::float16_t, Floats>(), codes));
        }
#endif
        const hn::RebindToSigned<Floats> ints;
        return hn::BitCast(d, decode<Format>(ints, hn::PromoteTo(ints, codes)));
      }
    };
    return {one(from), one(from + float_lanes * size)};
  }
}

template <class Actual, class Expected = Actual>
struct Sides {
  static constexpr bool is_mixed = !std::is_same_v<Actual, Expected>;
  /// What holds the values of both.
  using Format = std::conditional_t<is_mixed, Float32, Actual>;
  using Codes = hn::Repartition<typename Format::Bits, Floats>;
  static constexpr bool is_short = sizeof(typename Format::Bits) == 2;

  [[nodiscard]] HWY_INLINE TwoVectors actual_at(std::size_t i) const {
    return load_floats<Actual, is_mixed>(actual, i);
  }
  [[nodiscard]] HWY_INLINE TwoVectors expected_at(std::size_t i) const {
    return load_floats<Expected, is_mixed>(expected, i);
  }

  /// Calls `visit(actual, expected)` with the same elements, as bits of `Format`.
  template <class Visit>
  HWY_INLINE void with_bits(std::size_t i, const Visit& visit) const {
    if constexpr (is_short) {
      visit(load_vector(Codes(), actual + 2 * i), load_vector(Codes(), expected + 2 * i));
    } else {
      const TwoVectors a = actual_at(i);
      const TwoVectors e = expected_at(i);
      visit(hn::BitCast(Codes(), a.low), hn::BitCast(Codes(), e.low));
      visit(hn::BitCast(Codes(), a.high), hn::BitCast(Codes(), e.high));
    }
  }

  /// Calls `visit(actual, expected)` with all the values.
  template <class Visit>
  HWY_INLINE void for_each(const Visit& visit) const {
    for (std::size_t i = 0; i < count; i += 2 * float_lanes) {
      const TwoVectors a = actual_at(i);
      const TwoVectors e = expected_at(i);
      visit(a.low, e.low);
      visit(a.high, e.high);
    }
  }

  /// For a step of four vectors.
  HWY_INLINE void prefetch(std::size_t i) const {
    constexpr std::size_t ahead = 3584;
    constexpr std::size_t line = 64;
    constexpr std::size_t a = sizeof(typename Actual::Bits);
    constexpr std::size_t e = sizeof(typename Expected::Bits);
    for (std::size_t at = 0; at < 4 * float_lanes * a; at += line) {
      hwy::Prefetch(actual + i * a + ahead + at);
    }
    for (std::size_t at = 0; at < 4 * float_lanes * e; at += line) {
      hwy::Prefetch(expected + i * e + ahead + at);
    }
  }

  const std::byte* actual;
  const std::byte* expected;
  std::size_t count;
};

}  // namespace shardwise::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
#endif

#endif
