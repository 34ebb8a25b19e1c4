// A histogram of bytes that span few values. Adding to a table would cost a store for each.

#if defined(SHARDWISE_KERNELS_BYTE_COUNTS_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef SHARDWISE_KERNELS_BYTE_COUNTS_INL
#undef SHARDWISE_KERNELS_BYTE_COUNTS_INL
#else
#define SHARDWISE_KERNELS_BYTE_COUNTS_INL
#endif

#include <hwy/highway.h>

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <span>

#if HWY_TARGET != HWY_SCALAR
HWY_BEFORE_NAMESPACE();
namespace shardwise::simd::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

using Bytes = hn::ScalableTag<std::uint8_t>;
constexpr int counted_together = 8;

/// Writes how many of `values` are `top`, how many are `top` - 1, and so on, and returns the sum of
/// those counts. The values are up to 255 aligned vectors.
HWY_INLINE std::size_t count_down_from(int top, std::span<const std::uint8_t> values,
                                       std::uint16_t* counts) {
  constexpr std::size_t step = hn::MaxLanes(Bytes());
  constexpr std::size_t pairs = counted_together / 2;
  // One look-up counts two values, each in half a byte, which is full after 15 vectors.
  alignas(16) static constexpr std::uint8_t ones[pairs][16] = {
      {1, 16}, {0, 0, 1, 16}, {0, 0, 0, 0, 1, 16}, {0, 0, 0, 0, 0, 0, 1, 16}};
  const Bytes d;
  const auto from = hn::Set(d, static_cast<std::uint8_t>(top));
  std::array<hn::Vec<Bytes>, counted_together> totals;
  totals.fill(hn::Zero(d));
  for (std::size_t begin = 0; begin < values.size(); begin += 15 * step) {
    std::array<hn::Vec<Bytes>, pairs> halves;
    halves.fill(hn::Zero(d));
    const std::size_t end = std::min(values.size(), begin + 15 * step);
    for (std::size_t i = begin; i < end; i += step) {
      const auto depth = hn::Min(hn::Sub(from, hn::Load(d, &values[i])), hn::Set(d, 15));
      HWY_UNROLL(4)
      for (std::size_t k = 0; k < pairs; ++k) {
        halves[k] = hn::Add(halves[k], hn::TableLookupBytes(hn::LoadDup128(d, ones[k]), depth));
      }
    }
    HWY_UNROLL(4)
    for (std::size_t k = 0; k < pairs; ++k) {
      totals[2 * k] = hn::Add(totals[2 * k], hn::And(halves[k], hn::Set(d, 15)));
      totals[2 * k + 1] = hn::Add(totals[2 * k + 1], hn::ShiftRight<4>(halves[k]));
    }
  }

  // Four counts share a word, so that the lanes are summed twice and not eight times.
  std::uint64_t all = 0;
  HWY_UNROLL(2)
  for (std::size_t k = 0; k < counted_together; k += 4) {
    const auto words =
        hn::Or(hn::Or(hn::SumsOf8(totals[k]), hn::ShiftLeft<16>(hn::SumsOf8(totals[k + 1]))),
               hn::Or(hn::ShiftLeft<32>(hn::SumsOf8(totals[k + 2])),
                      hn::ShiftLeft<48>(hn::SumsOf8(totals[k + 3]))));
    const std::uint64_t four = hn::GetLane(hn::SumOfLanes(hn::ScalableTag<std::uint64_t>(), words));
    for (std::size_t j = 0; j < 4; ++j) counts[k + j] = static_cast<std::uint16_t>(four >> 16 * j);
    all += four;
  }
  return all * 0x0001'0001'0001'0001 >> 48;
}

}  // namespace shardwise::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
#endif

#endif
