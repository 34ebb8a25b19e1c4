// Every expected value here was printed by NumPy 2.4's `default_rng`.

#include <gtest/gtest.h>

#include <algorithm>
#include <array>
#include <cstdint>
#include <cstring>
#include <span>
#include <string>
#include <vector>

#include "random/numpy_generator.hpp"
#include "shardwise/error.hpp"

namespace shardwise {
namespace {

using Indices = std::vector<std::uint64_t>;

/// h = h * 1099511628211 + bits, modulo 2^64. A change to any one value changes it.
template <class T>
std::uint64_t checksum(const std::vector<T>& values) {
  std::uint64_t sum = 0;
  for (const T& value : values) {
    std::uint64_t bits = 0;
    std::memcpy(&bits, &value, sizeof(T));
    sum = sum * 1099511628211 + bits;
  }
  return sum;
}

template <class Real>
std::vector<Real> normals(NumpyGenerator& generator, std::size_t count) {
  std::vector<Real> values(count);
  generator.fill_normal(values);
  return values;
}

template <class Real>
std::vector<Real> first_normals(NumpyGenerator generator, std::size_t count) {
  return normals<Real>(generator, count);
}

TEST(NumpyGenerator, StartsWithNumpysNormals) {
  EXPECT_EQ(first_normals<double>(NumpyGenerator(0), 3),
            (std::vector{0.1257302210933933, -0.1321048632913019, 0.6404226504432821}));
  EXPECT_EQ(first_normals<float>(NumpyGenerator(0), 4),
            (std::vector{1.11762202F, -1.3871249F, -0.426571608F, -0.803587258F}));
}

TEST(NumpyGenerator, FollowsNumpyThroughEveryLayerAndTheTail) {
  EXPECT_EQ(checksum(first_normals<double>(NumpyGenerator(0), 300'000)), 0x783d296b12f07e8eU);
  EXPECT_EQ(checksum(first_normals<float>(NumpyGenerator(0), 300'000)), 0x5f137e641cfa0224U);
}

template <class Real>
void expect_the_same_in_pieces() {
  NumpyGenerator generator(5);
  std::vector<Real> values(20'000);
  std::span<Real> rest = values;
  for (std::size_t piece = 0; !rest.empty(); ++piece) {
    const std::size_t size = std::min(piece % 7, rest.size());
    generator.fill_normal(rest.first(size));
    rest = rest.subspan(size);
  }
  EXPECT_EQ(values, first_normals<Real>(NumpyGenerator(5), values.size()));
}

TEST(NumpyGenerator, GivesTheSameNormalsInPieces) {
  expect_the_same_in_pieces<float>();
  expect_the_same_in_pieces<double>();
}

TEST(NumpyGenerator, KeepsTheUnusedHalfOfADrawBetweenCalls) {
  NumpyGenerator generator(7);
  EXPECT_EQ(normals<float>(generator, 1)[0], 0x1.859fc8p+0F);
  EXPECT_EQ(normals<double>(generator, 1)[0], 0.2987455375084699);
  EXPECT_EQ(generator.choice_without_replacement(1000, 2), (Indices{624, 578}));
  EXPECT_EQ(normals<float>(generator, 1)[0], -0x1.da2e5p-1F);
}

TEST(NumpyGenerator, CopiesContinueFromTheSamePlace) {
  NumpyGenerator original(1);
  normals<float>(original, 3);
  NumpyGenerator copy = original;
  EXPECT_EQ(normals<float>(original, 9), normals<float>(copy, 9));
}

TEST(NumpyGenerator, TakesSeedsOfAnySize) {
  const auto first = [](const auto& seed) {
    return first_normals<double>(NumpyGenerator(seed), 1)[0];
  };
  EXPECT_EQ(first(std::uint64_t{1} << 32), 0.10296768001436127);
  EXPECT_EQ(first(~std::uint64_t{0}), 0.7213364570768727);
  EXPECT_EQ(first(seed_words("1")), 0.345584192064786);
  EXPECT_EQ(first(seed_words("18446744073709551616")), 0.7193169762854567);
  EXPECT_EQ(first(seed_words("340282366920938463463374607431768211461")), -0.08702733088261211);
  EXPECT_EQ(first(seed_words("1" + std::string(60, '0'))), -0.28804211128630475);
}

TEST(SeedWords, IgnoresLeadingZeros) {
  EXPECT_EQ(seed_words("000"), (std::vector<std::uint32_t>{0}));
  EXPECT_EQ(seed_words(std::string(60, '0') + "4294967298"), (std::vector<std::uint32_t>{2, 1}));
}

TEST(SeedWords, RefusesAnythingButDigits) {
  for (const char* text : {"", "-1", "+1", "1.0", "1e3", "0x10", " 1", "1 "}) {
    EXPECT_THROW(seed_words(text), Error) << text;
  }
}

TEST(NumpyGenerator, ChoosesAsNumpyDoes) {
  EXPECT_EQ(NumpyGenerator(0).choice_without_replacement(19, 3), (Indices{11, 9, 14}));

  struct Case {
    std::uint64_t n;
    std::uint64_t k;
    std::uint64_t checksum;
  };
  constexpr auto cases = std::to_array<Case>({
      // Either side of the switch between the two methods, and a whole permutation by each.
      {10'000, 5000, 0x78ed16ed69784a9f},
      {10'001, 200, 0xe9cf812f5821ebed},
      {10'001, 201, 0x4e265c0da01aa280},
      {10'001, 10'001, 0xa4163c2158de66dc},
      {50, 50, 0x107157204daa1d67},
      // Either side of the switch from 32-bit to 64-bit draws, and many rejections with each.
      {3'000'000'000, 1000, 0xf326d27bcb671619},
      {4'294'967'296, 1000, 0x32c57a2ab4bb0d09},
      {4'294'967'297, 1000, 0x1113a5982fc85e2a},
      {4'294'967'796, 1000, 0x6d7ea68252dc3352},
      {std::uint64_t{3} << 61, 1000, 0xf9cb9a95893e9752},
  });
  for (const Case& c : cases) {
    EXPECT_EQ(checksum(NumpyGenerator(3).choice_without_replacement(c.n, c.k)), c.checksum)
        << c.k << " of " << c.n;
  }
}

TEST(NumpyGenerator, DrawsNothingWhenThereIsNoChoice) {
  NumpyGenerator generator(0);
  EXPECT_EQ(generator.choice_without_replacement(0, 0), Indices{});
  EXPECT_EQ(generator.choice_without_replacement(9, 0), Indices{});
  EXPECT_EQ(generator.choice_without_replacement(1, 1), Indices{0});
  EXPECT_EQ(normals<float>(generator, 1)[0], 1.11762202F);
}

TEST(NumpyGenerator, RefusesToChooseMoreThanThereAre) {
  EXPECT_THROW(NumpyGenerator(0).choice_without_replacement(3, 4), Error);
}

}  // namespace
}  // namespace shardwise
