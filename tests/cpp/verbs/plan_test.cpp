#include "verbs/plan.hpp"

#include <random>

#include "base/arithmetic.hpp"
#include "support.hpp"

namespace shardwise::test {
namespace {

using testing::ElementsAre;

constexpr TileLimits limits{4 * MiB, 16 * MiB};

Plan plan_one(const ArraySpec& spec, const Access& access, unsigned threads) {
  const ArrayCosts array{spec, access};
  return plan_tiles({&array, 1}, threads, limits);
}

TEST(Plan, OneHugeShardIsSharedByAllThreads) {
  const Plan plan = plan_one({Scalar::float32, {1 << 20, 16}}, {.files = 1}, 64);
  EXPECT_GE(plan.tasks.size(), 64);
}

TEST(Plan, ASmallArrayIsOneTaskUnlessItHasManyFiles) {
  const ArraySpec spec{Scalar::float32, {20'000}};
  EXPECT_EQ(plan_one(spec, {.files = 4}, 8).tasks.size(), 1);
  EXPECT_GE(plan_one(spec, {.files = 20'000}, 8).tasks.size(), 8);
}

TEST(Plan, TasksCoverTheArrayOnceAndKeepStreamsWhole) {
  std::mt19937_64 random(1);
  for (int round = 0; round < 500; ++round) {
    const ArraySpec spec{DType::parse("S" + std::to_string(1 + random() % 9)),
                         {1 + random() % 100'000, 1 + random() % 3000}};
    Access access{.batch_rows = random() % 2 * (random() % 5000), .files = random() % 1000};
    for (std::uint64_t at = 0; (at += random() % spec.elements()) < spec.elements();) {
      const std::uint64_t end = at + 1 + random() % (spec.elements() - at);
      access.sequential.push_back({std::exchange(at, end), end});
    }
    const Plan plan = plan_one(spec, access, 1 + random() % 16);
    EXPECT_LT(plan.tile_sizes[0] * spec.dtype.itemsize(), limits.largest_bytes + 9);
    std::uint64_t next = 0;
    for (const ElementRange task : plan.tasks) {
      ASSERT_EQ(task.begin, next);
      ASSERT_FALSE(task.empty());
      next = task.end;
    }
    EXPECT_EQ(next, spec.elements());
    for (const ElementRange run : access.sequential)
      EXPECT_THAT(plan.tasks, testing::Contains(run));
  }
}

TEST(Plan, SmallArraysShareTasks) {
  const std::vector<ArrayCosts> arrays(10'000, {{Scalar::float32, {16}}, {.files = 1}});
  const std::size_t tasks = plan_tiles(arrays, 8, limits).tasks.size();
  EXPECT_GE(tasks, 8);
  EXPECT_LE(tasks, arrays.size() / 16);
  EXPECT_EQ(plan_tiles(std::span(arrays).first(3), 8, limits).tasks.size(), 1);
}

TEST(Plan, SmallArraysThatWaitAreReadSideBySide) {
  const std::vector<ArrayCosts> arrays(
      16, {{Scalar::float32, {16}}, {.files = 1, .latency = network_latency}});
  EXPECT_GE(plan_tiles(arrays, 16, limits).tasks.size(), 16);
}

TEST(Plan, EachLargeStreamIsATaskWhichItsSmallNeighboursJoin) {
  const ArrayCosts small{{Scalar::int64, {16}}, {.sequential = {{0, 16}}}};
  const ArrayCosts large{{Scalar::float32, {1 << 24}}, {.sequential = {{0, 1 << 24}}}};
  EXPECT_EQ(plan_tiles(std::vector{small, large, small}, 8, limits).tasks.size(), 1);
  EXPECT_EQ(plan_tiles(std::vector{large, small, large}, 8, limits).tasks.size(), 2);
}

TEST(Plan, TilesCoverEveryArrayOfASetOnce) {
  std::mt19937_64 random(2);
  for (int round = 0; round < 200; ++round) {
    std::vector<ArrayCosts> arrays(random() % 40, {{Scalar::float32, {}}, {}});
    for (auto& [spec, access] : arrays) {
      spec = {DType::parse("S" + std::to_string(1 + random() % 9)),
              {random() % (1U << random() % 20), random() % 20}};
      access = {.batch_rows = random() % 2 * (random() % 5000), .files = random() % 3};
    }
    const Plan plan = plan_tiles(arrays, 1 + random() % 16, limits);
    std::vector<std::uint64_t> seen(arrays.size());
    for (ElementRange task : plan.tasks) {
      while (!task.empty()) {
        const auto [array, tile] = plan.first_tile(task);
        ASSERT_EQ(tile.begin, seen[array]);
        ASSERT_FALSE(tile.empty());
        ASSERT_LT(tile.size() * arrays[array].spec.dtype.itemsize(), limits.largest_bytes + 9);
        seen[array] = tile.end;
        task.begin += tile.size();
      }
    }
    for (std::size_t i = 0; i < arrays.size(); ++i) EXPECT_EQ(seen[i], arrays[i].spec.elements());
  }
}

TEST(Plan, StreamsThatOverlapInTwoArraysAreJoined) {
  const Access both =
      combine({.sequential = {{0, 5}, {5, 9}, {20, 30}}}, {.sequential = {{8, 12}}});
  EXPECT_THAT(both.sequential,
              ElementsAre(ElementRange{0, 5}, ElementRange{5, 12}, ElementRange{20, 30}));
}

TEST(Cuts, FallOnPagesWhereThereAreRowsEnough) {
  // Rows of 12 bytes end on a page every 1,024.
  EXPECT_THAT(plan_cuts({Scalar::float32, {5000, 3}}, 3, 4096), ElementsAre(2048, 2048, 904));
  EXPECT_THAT(plan_cuts({Scalar::float32, {2000, 3}}, 3, 4096), ElementsAre(667, 667, 666));
  EXPECT_THAT(plan_cuts({Scalar::float32, {2, 3}}, 3, 4096), ElementsAre(1, 1, 0));
  EXPECT_THAT(plan_cuts({Scalar::float32, {5, 0}}, 2, 4096), ElementsAre(3, 2));
}

}  // namespace
}  // namespace shardwise::test
