#include "simd/fft.hpp"

#include <gtest/gtest.h>

#include <cmath>
#include <complex>
#include <numbers>
#include <random>
#include <vector>

#include "shardwise/error.hpp"
#include "simd_targets.hpp"

namespace shardwise::simd {
namespace {

TEST(Fft, IsTheSumThatDefinesItWithTheSameBitsOnEveryTarget) {
  // Each radix is met both in the last pass and before it.
  for (const std::size_t size : {16, 32, 48, 64, 80, 96, 144, 240, 400, 1440}) {
    std::mt19937_64 random(size);
    std::vector<double> input(2 * size);
    for (double& value : input) value = std::uniform_real_distribution<double>(-1, 1)(random);

    std::vector<std::complex<double>> first;
    test::for_each_simd_target([&] {
      std::vector<double> memory = input;
      std::vector<double> other(2 * size);
      ComplexSpan data{std::span(memory).first(size), std::span(memory).last(size)};
      ComplexSpan spare{std::span(other).first(size), std::span(other).last(size)};
      Fft(size).transform(data, spare);
      std::vector<std::complex<double>> result;
      for (std::size_t k = 0; k < size; ++k) result.emplace_back(data.real[k], data.imaginary[k]);
      if (first.empty()) first = result;
      EXPECT_EQ(result, first) << size;
    });

    for (std::size_t k = 0; k < size; ++k) {
      std::complex<double> sum = 0;
      for (std::size_t j = 0; j < size; ++j) {
        const double turns = static_cast<double>(j * k % size) / static_cast<double>(size);
        sum +=
            std::complex(input[j], input[size + j]) * std::polar(1.0, 2 * std::numbers::pi * turns);
      }
      ASSERT_LT(std::abs(first[k] - sum), 3e-13) << k << " of " << size;
    }
  }
}

TEST(Fft, TakesMultiplesOf16WithSmallFactors) {
  EXPECT_EQ(Fft::size_for(0), 16);
  EXPECT_EQ(Fft::size_for(97), 128);
  EXPECT_EQ(Fft::size_for(1025), 1152);
  EXPECT_EQ(Fft::size_for(65'536), 65'536);
  for (const std::size_t size : {0, 24, 112}) EXPECT_THROW(Fft{size}, Error);
}

}  // namespace
}  // namespace shardwise::simd
