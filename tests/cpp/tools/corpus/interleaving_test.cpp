#include "tools/corpus/synth/interleaving.hpp"

#include <gtest/gtest.h>

#include <array>
#include <cstdint>

namespace shardwise::corpus {
namespace {

using Mix = std::array<double, 3>;
constexpr Mix default_mix = {0.7, 0.15, 0.15};

Mix count(const Mix& mix, std::uint64_t first, std::uint64_t rows, std::uint64_t stride = 1) {
  const Interleaving interleaving(mix);
  Mix counts{};
  for (std::uint64_t i = 0; i < rows; ++i) {
    ++counts.at(static_cast<std::size_t>(interleaving.family(first + i * stride)));
  }
  return counts;
}

TEST(Interleaving, GivesAShardExactlyItsMix) {
  EXPECT_EQ(count(default_mix, 0, 62'500), (Mix{43'750, 9'375, 9'375}));
  EXPECT_EQ(count(default_mix, 9'223'372'036'854'700'000, 62'500), (Mix{43'750, 9'375, 9'375}));
  EXPECT_EQ(count({3, 0, 0}, 0, 100), (Mix{100, 0, 0}));
  EXPECT_EQ(count({0, 1, 3}, 0, 100), (Mix{0, 25, 75}));
  EXPECT_EQ(count({1, 998, 1}, 0, 1000), (Mix{1, 998, 1}));
}

TEST(Interleaving, KeepsEveryPrefixWithinThreeRowsOfTheMix) {
  for (const Mix& mix : {default_mix, Mix{1. / 3, 1. / 3, 1. / 3}, Mix{0.0123, 0.5877, 0.4}}) {
    for (int rows = 1; rows < 700; ++rows) {
      const Mix counts = count(mix, 0, rows);
      for (std::size_t i = 0; i < mix.size(); ++i) ASSERT_NEAR(counts[i], mix[i] * rows, 3) << rows;
    }
  }
}

TEST(Interleaving, GivesTheMixToAReaderOfEveryNthRow) {
  for (const std::uint64_t stride : {2, 4, 5, 8, 20, 625}) {
    const Mix counts = count(default_mix, 0, 10'000, stride);
    for (std::size_t i = 0; i < counts.size(); ++i) {
      EXPECT_NEAR(counts[i], default_mix[i] * 10'000, 200) << stride;
    }
  }
}

}  // namespace
}  // namespace shardwise::corpus
