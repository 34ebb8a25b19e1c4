#include "simd/byte_swap.hpp"

#include <algorithm>
#include <array>
#include <cstdint>

#include "simd/highway_config.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "simd/byte_swap.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "simd/vector_io-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace shardwise::simd::HWY_NAMESPACE {
namespace {

void swap_words(std::byte* data, std::size_t width, std::size_t count) {
  const std::size_t size = width * count;
  std::size_t done = 0;
#if HWY_TARGET != HWY_SCALAR
  // A byte shuffle works within blocks of 16, so a word must not cross from one to the next.
  constexpr std::size_t block = 16;
  if (block % width == 0) {
    alignas(block) std::array<std::uint8_t, block> mirror{};
    for (std::size_t i = 0; i < block; ++i) mirror[i] = static_cast<std::uint8_t>(i ^ (width - 1));

    const hn::ScalableTag<std::uint8_t> d;
    const auto order = hn::LoadDup128(d, mirror.data());
    for (; done + hn::Lanes(d) <= size; done += hn::Lanes(d)) {
      store_vector(hn::TableLookupBytes(load_vector(d, data + done), order), d, data + done);
    }
  }
#endif
  for (; done < size; done += width) std::reverse(data + done, data + done + width);
}

}  // namespace
}  // namespace shardwise::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace shardwise::simd {

HWY_EXPORT(swap_words);

void byte_swap(std::byte* data, std::size_t width, std::size_t count) {
  if (width > 1) HWY_DYNAMIC_DISPATCH(swap_words)(data, width, count);
}

}  // namespace shardwise::simd
#endif
