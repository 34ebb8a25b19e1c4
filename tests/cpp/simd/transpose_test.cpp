#include "simd/transpose.hpp"

#include <gtest/gtest.h>

#include <cstddef>
#include <cstring>
#include <random>
#include <vector>

#include "simd_targets.hpp"

namespace shardwise::simd {
namespace {

/// The input ends with its last item, so that the address sanitizer sees any read past it. The
/// output has guard bytes on both sides and in the gaps between its rows.
void expect_transposed(const Transposition& shape) {
  constexpr std::size_t in_offset = 1;
  constexpr std::size_t guard = 35;
  std::vector<std::byte> in(in_offset + (shape.columns - 1) * shape.in_stride +
                            shape.rows * shape.itemsize);
  std::minstd_rand random(static_cast<unsigned>(in.size()));
  for (std::byte& byte : in) byte = static_cast<std::byte>(random() >> 8);

  const std::vector<std::byte> blank(shape.rows * shape.out_stride + 2 * guard, std::byte{0xa5});
  std::vector<std::byte> expected = blank;
  for (std::size_t r = 0; r < shape.rows; ++r) {
    for (std::size_t c = 0; c < shape.columns; ++c) {
      std::memcpy(&expected[guard + r * shape.out_stride + c * shape.itemsize],
                  &in[in_offset + c * shape.in_stride + r * shape.itemsize], shape.itemsize);
    }
  }

  test::for_each_simd_target([&] {
    std::vector<std::byte> out = blank;
    transpose(shape, &in[in_offset], &out[guard]);
    EXPECT_EQ(std::memcmp(out.data(), expected.data(), out.size()), 0)
        << shape.rows << " x " << shape.columns << " items of " << shape.itemsize << ", strides "
        << shape.in_stride << " and " << shape.out_stride;
  });
}

void expect_transposed_with_and_without_gaps(std::size_t itemsize, std::size_t rows,
                                             std::size_t columns) {
  for (const std::size_t in_gap : {0, 3}) {
    for (const std::size_t out_gap : {0, 5}) {
      expect_transposed(
          {itemsize, rows, columns, rows * itemsize + in_gap, columns * itemsize + out_gap});
    }
  }
}

TEST(Transpose, HandlesEverySmallShape) {
  for (const std::size_t itemsize : {1, 2, 4, 8}) {
    const std::size_t past_two_vectors = 32 / itemsize + 3;
    for (std::size_t rows = 1; rows <= past_two_vectors; ++rows) {
      for (std::size_t columns = 1; columns <= past_two_vectors; ++columns) {
        expect_transposed_with_and_without_gaps(itemsize, rows, columns);
      }
    }
  }
}

TEST(Transpose, HandlesShapesThatEndJustPastATile) {
  for (const std::size_t itemsize : {1, 2, 4, 8, 16}) {
    expect_transposed_with_and_without_gaps(itemsize, 129, 257);
    expect_transposed_with_and_without_gaps(itemsize, 64, 512);
  }
}

TEST(Transpose, HandlesLongSkinnyShapes) {
  for (const std::size_t itemsize : {1, 2, 4, 8}) {
    for (const std::size_t few : {1, 2, 3, 4, 5, 8, 15, 17}) {
      expect_transposed_with_and_without_gaps(itemsize, few, 4099 / itemsize);
      expect_transposed_with_and_without_gaps(itemsize, 4099 / itemsize, few);
    }
  }
}

TEST(Transpose, HandlesEveryItemSize) {
  for (std::size_t itemsize = 1; itemsize <= 70; ++itemsize) {
    expect_transposed_with_and_without_gaps(itemsize, 5, 131);
  }
}

TEST(Transpose, RepeatsAColumnWhoseStrideIsZero) { expect_transposed({1, 5, 40, 0, 40}); }

TEST(Transpose, WritesNothingForAnEmptyShape) {
  const std::byte in{1};
  std::byte out{2};
  transpose({1, 0, 40, 1, 40}, &in, &out);
  transpose({1, 40, 0, 40, 1}, &in, &out);
  transpose({0, 40, 40, 0, 0}, &in, &out);
  EXPECT_EQ(out, std::byte{2});
}

}  // namespace
}  // namespace shardwise::simd
