#include "simd/gelu.hpp"

#include <cstdint>
#include <numbers>

#include "simd/highway_config.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "simd/gelu.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace shardwise::simd::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

using Floats = hn::CappedTag<float, 16>;
using Vector = hn::Vec<Floats>;

/// 2**t, for |t| < 126.
HWY_INLINE Vector power_of_two(Vector t) {
  const Floats d;
  const hn::RebindToUnsigned<Floats> words;
  // Adding this rounds t to a whole number, and leaves its biased exponent in the lowest bits.
  const Vector shifter = hn::Set(d, 0x1.8p23F + 127);
  const Vector shifted = hn::Add(t, shifter);
  const Vector whole = hn::BitCast(d, hn::ShiftLeft<23>(hn::BitCast(words, shifted)));
  const Vector fraction = hn::Sub(t, hn::Sub(shifted, shifter));
  const Vector r = hn::Mul(fraction, hn::Set(d, std::numbers::ln2_v<float>));
  Vector series = hn::Set(d, 1.0F / 720);
  for (const float term : {1.0F / 120, 1.0F / 24, 1.0F / 6, 0.5F, 1.0F, 1.0F}) {
    series = hn::MulAdd(series, r, hn::Set(d, term));
  }
  return hn::Mul(series, whole);
}

// (1 + tanh u) / 2 = 1 / (1 + exp(-2u)), which also avoids the cancellation at negative u.
void gelu_in_place(std::span<float> values) {
  constexpr double linear =
      -2 * std::numbers::sqrt2 * std::numbers::inv_sqrtpi * std::numbers::log2e;
  // Far enough for the gate to be 0 or 1 in float32, but not for subnormals, which are slow.
  constexpr float limit = 64;
  const Floats d;
  for (std::size_t i = 0; i < values.size(); i += hn::Lanes(d)) {
    const Vector x = hn::LoadU(d, &values[i]);
    const Vector slope =
        hn::MulAdd(hn::Mul(x, x), hn::Set(d, static_cast<float>(0.044715 * linear)),
                   hn::Set(d, static_cast<float>(linear)));
    const Vector t = hn::Min(hn::Max(hn::Mul(x, slope), hn::Set(d, -limit)), hn::Set(d, limit));
    hn::StoreU(hn::Div(x, hn::Add(hn::Set(d, 1), power_of_two(t))), d, &values[i]);
  }
}

}  // namespace
}  // namespace shardwise::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace shardwise::simd {

HWY_EXPORT(gelu_in_place);

void gelu(std::span<float> values) { HWY_DYNAMIC_DISPATCH(gelu_in_place)(values); }

}  // namespace shardwise::simd
#endif
