// The values of shardwise-synth/v1 and v2. If one of these tests fails, the change is wrong, or it
// belongs in a new version: shards that people have built would no longer verify.

#include <gtest/gtest.h>

#include <cstdint>
#include <string>
#include <vector>

#include "frozen_rows.hpp"
#include "shardwise/digest.hpp"
#include "shardwise/recipe.hpp"
#include "shardwise/views.hpp"
#include "simd/schur.hpp"
#include "simd_targets.hpp"
#include "tools/corpus/shard_rows.hpp"
#include "tools/corpus/synth/draws.hpp"

namespace shardwise::corpus {
namespace {

template <class T>
std::string digest_of(const std::vector<T>& values, Scalar type) {
  return digest(view(values.data(), {type, {values.size()}}));
}

/// Each target gets a new recipe, so that it computes its own tables of lags.
void expect_digest(const RecipeOptions& options, std::size_t first_rows, const std::string& hex) {
  const auto expect_with = [&](unsigned threads) {
    EXPECT_EQ(digest(Recipe(options).rows(test::frozen_rows(first_rows)), {threads}),
              "xxh128-sum-v1:" + hex)
        << threads << " threads";
  };
  test::for_each_simd_target([&] { expect_with(2); });
  for (const unsigned threads : {1, 3, 8}) expect_with(threads);
}

TEST(Frozen, DefaultRows) { expect_digest({}, 40, "ad137081f99885882f3978c542f9aa69"); }

TEST(Frozen, ShortAndOddRowsOfOtherSeedsAndShards) {
  expect_digest({.shard = 1, .length = 16}, 1000, "78eb24182199dfe9e7dd487b3c9c9e18");
  expect_digest({.shard = 0xFFFFFFFF, .seed = ~0ULL, .length = 203}, 1000,
                "d4160356d288bb22089e0d96e882fa9e");
}

TEST(Frozen, KernelSynthRows) {
  expect_digest({.recipe = "kernelsynth"}, 60, "ceb8443e7d08544a32ef6ec806cd416e");
}

TEST(Frozen, PretrainRows) {
  expect_digest({.recipe = "pretrain"}, 100, "5f4d477d52d31b973999650aacdc7818");
  expect_digest({.recipe = "pretrain", .shard = 1, .length = 16}, 1000,
                "8614fa788dcb8a457e8da2acb9009fd5");
  expect_digest({.recipe = "pretrain", .seed = ~0ULL, .length = 203}, 1000,
                "0a640eec5bc31b2ff4775a44d83c8583");
  expect_digest({.length = 1001, .table = R"({"version": 2})"}, 100,
                "4dde48f62cd21d4611c13f1867e22925");
}

TEST(Frozen, StoredCountsAndFloors) {
  const Recipe recipe({.recipe = "pretrain", .length = 300});
  const NormalisedRows stored = normalise(recipe, recipe.rows(test::frozen_rows(400)), {});
  EXPECT_EQ(digest_of(stored.payload, Scalar::float16),
            "xxh128-sum-v1:fde29d170c5b056b540a14668b2878f5");
}

TEST(Frozen, ARowOfTheGreatestLength) {
  EXPECT_EQ(digest(Recipe({.length = 65'536, .family = Family::gp}).rows(RowRange{0, 1})),
            "xxh128-sum-v1:4e004aead2e7e714a9c73b8e8ba8de22");
}

TEST(Frozen, StoredValuesAndScaleFactors) {
  const std::vector<std::uint64_t> rows = test::frozen_rows(200);
  test::for_each_simd_target([&] {
    const Recipe recipe({.length = 300});
    const NormalisedRows stored = normalise(recipe, recipe.rows(rows), {});
    EXPECT_EQ(digest_of(stored.payload, Scalar::float16),
              "xxh128-sum-v1:0a60a3426f3257ebde5fa67d7766e712");

    std::vector<float> sidecars = stored.means;
    sidecars.insert(sidecars.end(), stored.deviations.begin(), stored.deviations.end());
    for (const std::uint64_t row : rows) sidecars.push_back(recipe.scale_factor(row));
    EXPECT_EQ(digest_of(sidecars, Scalar::float32),
              "xxh128-sum-v1:3b610fe8f436e77ff14d7bc0dd8f88a6");
  });
}

// Rounding to float32 hides nearly every change to a last bit, which a whole shard would reveal.
TEST(Frozen, ValuesBeforeRounding) {
  test::for_each_simd_target([] {
    PhiloxDraws draws(1, 2, 3, Purpose::gp);
    std::vector<double> values(6000);
    const auto part = [&](std::size_t index) {
      return std::span(values).subspan(1000 * index, 1000);
    };
    for (double& value : values) value = draws.uniform(0, 100);
    draws.normal(0.3, part(0));
    draws.laplace(0.3, part(1));
    draws.exp(part(2));
    draws.log(part(3));
    draws.sin(part(4));
    std::vector<double> column(1000);
    for (int lag = 0; lag < 1000; ++lag) column[lag] = -lag * lag / 50.0;
    draws.exp(column);
    column[0] += 1e-6;
    ASSERT_TRUE(simd::toeplitz_cholesky_times(column, part(0), part(5)));
    EXPECT_EQ(digest_of(values, Scalar::float64), "xxh128-sum-v1:3afe4f9f094a5044b37d0bdec45cbfd7");
  });
}

}  // namespace
}  // namespace shardwise::corpus
