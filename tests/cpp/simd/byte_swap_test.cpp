#include "simd/byte_swap.hpp"

#include <gtest/gtest.h>

#include <cstddef>
#include <vector>

#include "simd_targets.hpp"

namespace shardwise::simd {
namespace {

void expect_swapped(std::size_t width, std::size_t count, std::size_t offset) {
  constexpr std::size_t guard = 64;
  std::vector<std::byte> data(offset + width * count + guard);
  for (std::size_t i = 0; i < data.size(); ++i) data[i] = static_cast<std::byte>(i % 251);

  std::vector<std::byte> expected = data;
  for (std::size_t word = offset; word < offset + width * count; word += width) {
    for (std::size_t i = 0; i < width; ++i) expected[word + i] = data[word + width - 1 - i];
  }
  byte_swap(data.data() + offset, width, count);
  EXPECT_TRUE(data == expected) << count << " words of " << width << " at offset " << offset;
}

TEST(ByteSwap, ReversesEachWordAndTouchesNothingElse) {
  test::for_each_simd_target([] {
    for (const std::size_t width : {0, 1, 2, 3, 4, 8, 12, 16, 32}) {
      for (std::size_t count = 0; count < 70; ++count) {
        for (const std::size_t offset : {0, 1, 7, 64}) expect_swapped(width, count, offset);
      }
    }
  });
}

}  // namespace
}  // namespace shardwise::simd
