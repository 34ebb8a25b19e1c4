#include <cmath>
#include <random>

#include "backends.hpp"
#include "device/driver.hpp"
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
