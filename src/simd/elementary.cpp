#include "simd/elementary.hpp"

#include <algorithm>
#include <array>
#include <cstddef>
#include <limits>

#include "simd/highway_config.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "simd/elementary.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "simd/elementary-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace shardwise::simd::HWY_NAMESPACE {
namespace {

HWY_INLINE Reals logarithm_of_any(Reals x) {
  using Limits = std::numeric_limits<double>;
  const auto is_tiny = hn::Lt(x, reals(Limits::min()));
  Reals result = logarithm(hn::IfThenElse(is_tiny, x * reals(0x1p52), x),
                           hn::IfThenElseZero(is_tiny, reals(-52)));
  result = hn::IfThenElse(hn::Eq(x, reals(0)), reals(-Limits::infinity()), result);
  result = hn::IfThenElse(hn::Eq(x, reals(Limits::infinity())), x, result);
  return hn::IfThenElse(hn::Ge(x, reals(0)), result, reals(Limits::quiet_NaN()));
}

template <Reals (*function)(Reals)>
void apply(std::span<double> values) {
  const RealTag d;
  constexpr std::size_t lanes = hn::MaxLanes(RealTag());
  for (; values.size() >= lanes; values = values.subspan(lanes)) {
    hn::StoreU(function(hn::LoadU(d, values.data())), d, values.data());
  }
  if (values.empty()) return;
  std::array<double, lanes> last{};
  std::copy(values.begin(), values.end(), last.begin());
  hn::StoreU(function(hn::LoadU(d, last.data())), d, last.data());
  std::copy_n(last.begin(), values.size(), values.begin());
}

void exp_in_place(std::span<double> values) { apply<exponential>(values); }
void log_in_place(std::span<double> values) { apply<logarithm_of_any>(values); }
void sin_in_place(std::span<double> values) { apply<sine>(values); }

}  // namespace
}  // namespace shardwise::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace shardwise::simd {

HWY_EXPORT(exp_in_place);
HWY_EXPORT(log_in_place);
HWY_EXPORT(sin_in_place);

void exp(std::span<double> values) { HWY_DYNAMIC_DISPATCH(exp_in_place)(values); }
void log(std::span<double> values) { HWY_DYNAMIC_DISPATCH(log_in_place)(values); }
void sin(std::span<double> values) { HWY_DYNAMIC_DISPATCH(sin_in_place)(values); }

}  // namespace shardwise::simd
#endif
