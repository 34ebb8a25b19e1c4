#include <cmath>
#include <random>

#include "backends.hpp"
#include "base/arithmetic.hpp"
#include "device/resources.hpp"
#include "frozen_rows.hpp"
#include "support.hpp"
#include "tools/corpus/synth/device_solver.hpp"

namespace shardwise::test {
namespace {

class DeviceRows : public OnBackend {
 protected:
  void SetUp() override {
    OnBackend::SetUp();
    if (!IsSkipped() && !device_.driver()->info().has_float64) GTEST_SKIP() << "no float64";
  }
};

/// A smooth kernel, which with a floor that is too low fails to factorise.
corpus::GpPart smooth_part(std::size_t n, double scale, double floor) {
  corpus::GpPart part{.x = std::vector<double>(n), .variance = 1, .floor = floor};
  std::mt19937_64 random(n);
  std::normal_distribution<double> normal;
  for (std::size_t i = 0; i < n; ++i) {
    part.column.push_back(std::exp(-std::pow(static_cast<double>(i) / scale, 2)));
    part.z.push_back(normal(random));
  }
  part.column[0] += floor;
  return part;
}

// Groups of one hide a missing barrier, and rows within one tile hide the steps that are repeated.
TEST_P(DeviceRows, RecursionsHaveTheCpusBitsWithAnyGroupAndLength) {
  for (const std::uint32_t group_size : {1U, 64U}) {
    for (const std::size_t n : {16, 203, 1024, 2500}) {
      std::vector parts{smooth_part(n, 3, 1e-9), smooth_part(n, 400, 1e-6),
                        smooth_part(n, 50, 1e-16)};
      auto expected = parts;
      for (auto& part : expected) solve(part);
      corpus::DeviceSolver(device_, n, group_size).solve_all({parts.data(), &parts[1], &parts[2]});
      for (std::size_t i = 0; i < parts.size(); ++i) {
        EXPECT_EQ(std::memcmp(parts[i].x.data(), expected[i].x.data(), n * sizeof(double)), 0)
            << "group " << group_size << ", length " << n << ", part " << i;
        EXPECT_EQ(parts[i].retries, expected[i].retries);
      }
      EXPECT_GT(expected[2].retries, 0);
    }
  }
}

TEST_P(DeviceRows, RecipesGiveTheCpusRowsWithAnyThreads) {
  for (const auto& [length, count] : {std::pair{100U, 1500U}, {4096U, 12U}}) {
    const corpus::Recipe recipe(corpus::RecipeOptions{.length = length});
    const corpus::Recipe moved = recipe.on(device_);
    EXPECT_EQ(moved.owner().backend, device_.backend());
    const RowRange rows{0, count};
    for (const unsigned threads : {1, 3})
      EXPECT_EQ(digest(moved.rows(rows), {threads}), digest(recipe.rows(rows)));
    EXPECT_EQ(digest(take(moved.rows(rows), {9, 2, 9})),
              digest(recipe.rows(std::vector<std::uint64_t>{9, 2, 9})));
  }
}

// The digests are those of frozen_test.cpp.
TEST_P(DeviceRows, HaveTheFrozenDigests) {
  const auto digest_of = [&](const corpus::RecipeOptions& options, std::size_t first_rows) {
    return digest(corpus::Recipe(options).on(device_).rows(frozen_rows(first_rows)));
  };
  EXPECT_EQ(digest_of({}, 40), "xxh128-sum-v1:ad137081f99885882f3978c542f9aa69");
  EXPECT_EQ(digest_of({.shard = 1, .length = 16}, 1000),
            "xxh128-sum-v1:78eb24182199dfe9e7dd487b3c9c9e18");
  EXPECT_EQ(digest_of({.recipe = "kernelsynth"}, 60),
            "xxh128-sum-v1:ceb8443e7d08544a32ef6ec806cd416e");
}

TEST_P(DeviceRows, ALaunchFillsTheDeviceThoughTheStagingIsSmaller) {
  const std::uint64_t multiprocessors = device_.driver()->multiprocessors();
  EXPECT_GE(corpus::DeviceSolver(device_, 4096).batch_size(), multiprocessors);

  device::retune(device_, {.staging_bytes = MiB, .groups_per_multiprocessor = 40});
  const corpus::Recipe recipe(corpus::RecipeOptions{.length = 1024, .family = corpus::Family::gp});
  EXPECT_GT(corpus::DeviceSolver(device_, 1024).batch_size() * 2 * 1024 * sizeof(double), 2 * MiB);
  EXPECT_EQ(digest(recipe.on(device_).rows(RowRange{0, 200}), {1}),
            digest(recipe.rows(RowRange{0, 200})));
  device::retune(device_, {});
}

TEST_P(DeviceRows, ARecipeWithNoGpRowsDoesNotClaimTheDevice) {
  const corpus::Recipe recipe(
      corpus::RecipeOptions{.length = 16, .family = corpus::Family::spikes});
  EXPECT_EQ(recipe.on(device_).owner().backend, Backend::cpu);
}

TEST_P(DeviceRows, TinyCastIsRefusedAndNotRunOnTheCpuInstead) {
  const corpus::Recipe recipe(corpus::RecipeOptions{.recipe = "tinycast"});
  EXPECT_THAT([&] { std::ignore = recipe.on(device_); }, fails_with("cpu back end alone"));
}

INSTANTIATE_TEST_SUITE_P(Backend, DeviceRows, every_accelerator(), backend_label);

}  // namespace
}  // namespace shardwise::test
