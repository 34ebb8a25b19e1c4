#include "verbs/plan.hpp"

#include <random>

#include "base/arithmetic.hpp"
#include "support.hpp"

namespace shardwise::test {
namespace {

using testing::ElementsAre;

constexpr TileLimits limits{4 * MiB, 16 * MiB};

TEST(Plan, OneHugeShardIsSharedByAllThreads) {
  const Plan plan = plan_tiles({Scalar::float32, {1 << 20, 16}}, {.files = 1}, 64, limits);
  EXPECT_GE(plan.tasks.size(), 64);
}

TEST(Plan, ASmallArrayIsOneTaskUnlessItHasManyFiles) {
  const ArraySpec spec{Scalar::float32, {20'000}};
  EXPECT_EQ(plan_tiles(spec, {.files = 4}, 8, limits).tasks.size(), 1);
  EXPECT_GE(plan_tiles(spec, {.files = 20'000}, 8, limits).tasks.size(), 8);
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
    const Plan plan = plan_tiles(spec, access, 1 + random() % 16, limits);
    EXPECT_LT(plan.tile * spec.dtype.itemsize(), limits.largest_bytes + 9);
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
