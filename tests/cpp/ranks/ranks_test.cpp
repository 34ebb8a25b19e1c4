// What needs real ranks is in tests/python.

#include <gmock/gmock.h>

#include <numeric>

#include "ranks/collective.hpp"
#include "ranks/placement.hpp"
#include "shardwise/digest.hpp"
#include "shardwise/views.hpp"
#include "verbs/digester.hpp"

namespace shardwise::ranks {
namespace {

using ::testing::ElementsAre;

std::vector<unsigned> each(const std::vector<RankCpus>& all, unsigned Placement::*field) {
  std::vector<unsigned> values;
  for (const Placement& placement : place(all)) values.push_back(placement.*field);
  return values;
}

TEST(Placement, RanksShareOutTheCpusThatTheyHaveInCommon) {
  const std::vector<RankCpus> all{{"a", 0xFF, 8}, {"b", 0xFF, 8}, {"a", 0xFF, 8}, {"a", 0xFF, 8}};
  EXPECT_THAT(each(all, &Placement::threads), ElementsAre(3, 8, 3, 2));
  EXPECT_THAT(each(all, &Placement::position), ElementsAre(0, 0, 1, 2));
}

TEST(Placement, AMaskThatTheLauncherDividedIsNotDividedAgain) {
  EXPECT_THAT(each({{"a", 0x0F, 4}, {"a", 0xF0, 4}, {"a", 0xF0, 4}}, &Placement::threads),
              ElementsAre(4, 2, 2));
}

TEST(Placement, EveryRankGetsAThread) {
  EXPECT_THAT(each({{"a", 1, 1}, {"a", 1, 1}}, &Placement::threads), ElementsAre(1, 1));
}

TEST(Shares, CoverEverythingOnceAndDifferByAtMostOne) {
  for (const std::uint64_t count : {0UL, 3UL, 1000UL, (1UL << 63) - 1}) {
    std::uint64_t next = 0;
    for (unsigned rank = 0; rank < 7; ++rank) {
      const RowRange share = share_of(count, rank, 7);
      EXPECT_EQ(share.begin, next);
      EXPECT_LE(share.size() - count / 7, 1);
      next = share.end;
    }
    EXPECT_EQ(next, count);
  }
}

TEST(Digester, PartsCutAnywhereMergeToTheDigestOfTheWhole) {
  std::vector<std::int32_t> values(50'001);
  std::iota(values.begin(), values.end(), -7);
  const Array array = view(values.data(), {Scalar::int32, {values.size()}});
  for (const unsigned parts : {2, 3, 40}) {
    Digester whole(array.spec());
    for (unsigned i = 0; i < parts; ++i) {
      const RowRange rows = share_of(values.size(), i, parts);
      Digester part(array.spec());
      part.add_array(slice(array, rows), rows.begin, {});
      whole.merge(part.pack());
    }
    EXPECT_EQ(whole.finish(), digest(array));
  }
}

}  // namespace
}  // namespace shardwise::ranks
