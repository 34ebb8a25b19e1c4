#include "simd/tile_product.hpp"

#include <gtest/gtest.h>

#include <algorithm>
#include <random>
#include <vector>

#include "simd_targets.hpp"

namespace shardwise::simd {
namespace {

constexpr float margin = -12345;

/// Small whole numbers, whose sums of products are exact whether or not they are fused.
std::vector<float> whole_numbers(std::size_t count, std::mt19937& random) {
  std::vector<float> values(count);
  for (float& value : values) value = static_cast<float>(random() % 41) - 20;
  return values;
}

void expect_exact_product(std::size_t rows, std::size_t inner, std::size_t columns) {
  std::mt19937 random(static_cast<unsigned>(rows * columns));
  const auto left = whole_numbers(rows * inner, random);
  const auto right = whole_numbers(inner * columns, random);
  // One guard on each side, which also takes the output off a vector's alignment.
  std::vector<float> expected(rows * columns + 2, margin);
  for (std::size_t i = 0; i < rows * columns; ++i) {
    float& sum = expected[i + 1] = 0;
    for (std::size_t k = 0; k < inner; ++k) {
      sum += left[i / columns * inner + k] * right[k * columns + i % columns];
    }
  }
  test::for_each_simd_target([&] {
    std::vector<float> out(expected.size(), margin);
    multiply_tile({rows, inner, columns, left.data(), right.data(), &out[1]},
                  std::span(left).first(rows % 2 * left.size()));
    EXPECT_EQ(out, expected) << rows << " x " << inner << " x " << columns;
  });
}

TEST(TileProduct, IsExactForEveryRemainderOfRowsAndColumns) {
  for (std::size_t rows = 1; rows <= 13; ++rows) {
    for (const std::size_t columns : {16, 32, 48, 64, 112}) {
      expect_exact_product(rows, rows % 2 == 0 ? 16 : 48, columns);
    }
  }
}

TEST(TileProduct, AddsPartialsInTheirOrder) {
  constexpr std::size_t size = 48;
  std::mt19937 random(1);
  std::normal_distribution<float> normal;
  std::vector<float> start(size);
  for (float& value : start) value = normal(random);
  std::vector<float> partials;
  std::vector<float> expected = start;
  for (int count = 0; count < 6; ++count) {
    test::for_each_simd_target([&] {
      std::vector<float> out(size);
      add_partials(start.data(), partials, out);
      EXPECT_EQ(out, expected) << count << " partials";
    });
    for (float& sum : expected) sum += partials.emplace_back(normal(random));
  }
}

TEST(TileProduct, CopiesRowsOfAnyWidthAndNothingBetweenThem) {
  constexpr std::size_t rows = 3;
  std::mt19937 random(2);
  for (std::size_t columns = 1; columns <= 49; ++columns) {
    const auto in = whole_numbers(rows * (columns + 1) - 1, random);
    std::vector<float> expected(rows * (columns + 2), margin);
    for (std::size_t row = 0; row < rows; ++row) {
      std::copy_n(&in[row * (columns + 1)], columns, &expected[row * (columns + 2)]);
    }
    test::for_each_simd_target([&] {
      std::vector<float> out(expected.size(), margin);
      copy_rows({rows, columns, in.data(), columns + 1, out.data(), columns + 2});
      EXPECT_EQ(out, expected) << columns;
    });
  }
}

}  // namespace
}  // namespace shardwise::simd
