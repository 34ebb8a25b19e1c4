#include "random/philox.hpp"

#include <gtest/gtest.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <map>
#include <numbers>
#include <set>
#include <vector>

#include "shardwise/error.hpp"
#include "simd_targets.hpp"
#include "tools/corpus/synth/draws.hpp"

namespace shardwise::corpus {
namespace {

using Block = std::array<std::uint32_t, 4>;
using Values = std::vector<double>;

TEST(Philox, GivesTheWordsOfCurand) {
  EXPECT_EQ(philox4x32({0, 0, 0, 0}, {0, 0}),
            (Block{0x6627e8d5, 0xe169c58d, 0xbc57ac4c, 0x9b00dbd8}));
  EXPECT_EQ(philox4x32({1, 0, 5, 0}, {724, 0}),
            (Block{0x107911f1, 0x124605d7, 0x87dc1424, 0xd9dd1ad9}));
}

constexpr PhiloxStream stream{{0xC0100000, 0xFFFFFFFF, 3, 0x80000000}, {0xFFFFFFFE, 9}};

double open_unit(std::uint32_t low, std::uint32_t high) {
  return (static_cast<double>(std::uint64_t{high} << 20 | low >> 12) + 0.5) * 0x1p-52;
}

TEST(Philox, MakesEachElementFromItsOwnBlock) {
  Values normal(301);
  Values laplace(301);
  fill_normal(stream, 3, normal);
  fill_laplace(stream, 3, laplace);
  for (std::uint32_t i = 0; i < normal.size(); ++i) {
    Block counter = stream.counter;
    counter[0] += i / 2;
    const auto [a, b, c, d] = philox4x32(counter, stream.key);
    const double radius = 3 * std::sqrt(-2 * std::log(open_unit(a, b)));
    const double angle = (open_unit(c, d) - 0.5 + c % 4) * std::numbers::pi / 2;
    EXPECT_NEAR(normal[i], radius * (i % 2 == 0 ? std::sin(angle) : std::cos(angle)), 1e-13);
    const double size = -3 * std::log(i % 2 == 0 ? open_unit(a, b) : open_unit(c, d));
    EXPECT_NEAR(laplace[i], (i % 2 == 0 ? a : c) % 2 == 0 ? size : -size, 1e-13);
  }
}

TEST(Philox, FillsAnyPrefixWithTheSameBitsAndNothingMore) {
  for (const auto fill : {fill_normal, fill_laplace}) {
    Values whole(300);
    fill(stream, 0.3, whole);
    test::for_each_simd_target([&] {
      for (std::size_t size = 0; size < whole.size(); ++size) {
        Values expected(whole.size());
        std::copy_n(whole.begin(), size, expected.begin());
        Values part(whole.size());
        fill(stream, 0.3, {part.data(), size});
        ASSERT_EQ(part, expected) << size;
      }
    });
  }
}

/// The Kolmogorov-Smirnov test, at the level of 0.001.
template <class Cumulative>
void expect_distribution(Values sample, const Cumulative& cumulative) {
  std::sort(sample.begin(), sample.end());
  const auto size = static_cast<double>(sample.size());
  double worst = 0;
  for (std::size_t i = 0; i < sample.size(); ++i) {
    worst = std::max(worst, std::abs(cumulative(sample[i]) - static_cast<double>(i) / size));
  }
  EXPECT_LT(worst * std::sqrt(size), 1.95);
}

TEST(PhiloxDraws, FollowTheirDistributions) {
  PhiloxDraws draws(1, 2, 3, Purpose::tsi);
  Values sample(400'000);
  const auto normal = [](double x) { return std::erfc(-x / 2 / std::numbers::sqrt2) / 2; };
  draws.normal(2, sample);
  expect_distribution(sample, normal);
  // Neighbours share a block. Their sums have this distribution if they are independent.
  Values sums(sample.size() / 2);
  for (std::size_t i = 0; i < sums.size(); ++i) {
    sums[i] = (sample[2 * i] + sample[2 * i + 1]) / std::numbers::sqrt2;
  }
  expect_distribution(sums, normal);

  draws.laplace(2, sample);
  expect_distribution(
      sample, [](double x) { return x < 0 ? std::exp(x / 2) / 2 : 1 - std::exp(-x / 2) / 2; });
  for (double& value : sample) value = draws.uniform(-1, 3);
  expect_distribution(sample, [](double x) { return (x + 1) / 4; });
}

TEST(PhiloxDraws, GiveEveryIntegerAndEveryChoiceEquallyOften) {
  PhiloxDraws draws(4, 5, 6, Purpose::gp);
  std::map<std::uint64_t, int> integers;
  std::map<std::uint64_t, int> remainders;
  std::map<std::vector<std::uint64_t>, int> choices;
  for (int i = 0; i < 12'000; ++i) {
    ++integers[draws.integer(5, 17)];
    // Without rejection, half of these would be multiples of three.
    ++remainders[draws.integer(0, std::uint64_t{3} << 62) % 3];
    ++choices[draws.choose(4, 2)];
  }
  EXPECT_EQ(choices.size(), 12);
  for (std::uint64_t value = 5; value < 17; ++value) EXPECT_NEAR(integers[value], 1000, 130);
  EXPECT_EQ(integers.size(), 12);
  EXPECT_NEAR(remainders[0], 4000, 220);
  for (const auto& choice : choices) EXPECT_NEAR(choice.second, 1000, 130);
}

TEST(PhiloxDraws, DependOnEveryBitOfTheSeedShardAndRow) {
  std::set<double> seen;
  const auto expect_new = [&](std::uint64_t seed, std::uint32_t shard, std::uint64_t row) {
    for (const Purpose purpose :
         {Purpose::gp, Purpose::spikes, Purpose::tsi, Purpose::scale_factor}) {
      PhiloxDraws draws(seed, shard, row, purpose);
      Values values{0, 0, 0, 0, draws.uniform(0, 1), draws.uniform(0, 1), draws.uniform(0, 1)};
      draws.normal(1, {values.data(), 2});
      draws.normal(1, {&values[2], 2});
      for (const double value : values) EXPECT_TRUE(seen.insert(value).second);
    }
  };
  expect_new(0, 0, 0);
  for (int bit = 0; bit < 64; ++bit) {
    expect_new(std::uint64_t{1} << bit, 0, 0);
    expect_new(0, 0, std::uint64_t{1} << bit);
    if (bit < 32) expect_new(0, 1U << bit, 0);
  }
}

TEST(PhiloxDraws, RefuseToRunIntoAnotherStream) {
  PhiloxDraws draws(0, 0, 0, Purpose::gp);
  Values values((1 << 21) + 1);
  EXPECT_THROW(draws.normal(1, values), Error);
  for (int i = 0; i < 1023; ++i) draws.normal(1, {values.data(), 1});
  EXPECT_THROW(draws.laplace(1, {values.data(), 1}), Error);
  for (int i = 0; i < 1 << 21; ++i) draws.uniform(0, 1);
  EXPECT_THROW(draws.uniform(0, 1), Error);
}

}  // namespace
}  // namespace shardwise::corpus
