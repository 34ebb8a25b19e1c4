#include <gtest/gtest.h>

#include <cmath>
#include <fstream>
#include <string>

#include "shardwise/recipe.hpp"
#include "support.hpp"

namespace shardwise::corpus {
namespace {

using test::fails_with;

std::vector<float> row_of(const Recipe& recipe, std::uint64_t row) {
  return test::values_of<float>(recipe.rows(RowRange{row, row + 1}));
}

Recipe recipe_of(const std::string& toml) {
  const test::TemporaryFolder folder;
  std::ofstream(folder / "mine.toml") << toml;
  return Recipe({.recipe = folder / "mine.toml", .length = 64});
}

TEST(Synth, ChoosingAFamilyChangesOnlyTheRowsOfOtherFamilies) {
  const Recipe mixed({.length = 64});
  for (const Family family : {Family::gp, Family::spikes, Family::tsi}) {
    const Recipe pure = Recipe::from_record(Recipe({.length = 64, .family = family}).record());
    for (std::uint64_t row = 0; row < 20; ++row) {
      EXPECT_EQ(pure.family(row), family);
      EXPECT_EQ(row_of(pure, row) == row_of(mixed, row), mixed.family(row) == family);
      EXPECT_EQ(pure.formula(row) == mixed.formula(row), mixed.family(row) == family);
      EXPECT_EQ(pure.scale_factor(row), mixed.scale_factor(row));
    }
  }
}

TEST(Synth, ItsRecordMakesTheSameRows) {
  const Recipe recipe({.recipe = "kernelsynth", .shard = 7, .seed = ~0ULL, .length = 50});
  EXPECT_EQ(digest(Recipe::from_record(recipe.record()).rows(RowRange{0, 50})),
            digest(recipe.rows(RowRange{0, 50})));
}

TEST(Synth, ScaleFactorsAreLogUniform) {
  const Recipe recipe;
  std::vector<int> counts(10);
  for (std::uint64_t row = 0; row < 10'000; ++row) {
    const double place = std::log(recipe.scale_factor(row) / 0.05) / std::log(6 / 0.05);
    ++counts.at(static_cast<std::size_t>(std::floor(10 * place)));
  }
  for (const int count : counts) EXPECT_NEAR(count, 1000, 120);
}

TEST(Synth, RefusesAShardThatTheCounterCannotHold) {
  EXPECT_THAT([] { Recipe({.shard = 1ULL << 32}); }, fails_with("2**32 - 1"));
}

TEST(Synth, GivesFiniteRowsAtTheLimitsOfTheParameters) {
  const Recipe extreme = recipe_of(R"(
    periods = [2, 1e9]
    [gp]
    jitter = 0
    kernels = [1, 2]
    trend_slope = [-1e6, 1e6]
    [gp.bank]
    linear = [0, 1e6]
    rbf = [1e-6, 1e6]
    rational_quadratic = [1e-6, 1e6]
    matern52 = [1e-6, 1e6]
    periodic = [2, 1e9]
    [tsi]
    trend_growth = 20
    outlier_size = 1000
  )");
  for (const float value : test::values_of<float>(extreme.rows(RowRange{0, 1000}))) {
    ASSERT_TRUE(std::isfinite(value));
  }
}

}  // namespace
}  // namespace shardwise::corpus
