#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <limits>
#include <random>

#include "tools/sweep/campaign.hpp"

namespace shardwise::sweep {
namespace {

using Ratios = std::vector<double>;

Estimate judge_alone(const Ratios& ratios, const Protocol& protocol = {}) {
  return judge({&ratios, 1}, protocol).front();
}

Ratios wins_of(std::size_t wins, std::size_t rounds) {
  Ratios ratios(rounds, 1.1);
  std::fill_n(ratios.begin(), wins, 0.9);
  return ratios;
}

TEST(SweepStatistics, TheMedianIsTheMiddleOrHalfwayBetweenTwo) {
  EXPECT_EQ(median({3}), 3);
  EXPECT_EQ(median({9, 1, 4}), 4);
  EXPECT_EQ(median({9, 1, 4, 2}), 3);
  EXPECT_EQ(median({1e308, 1e308}), 1e308);
  EXPECT_TRUE(std::isnan(median({})));
}

TEST(SweepStatistics, PValuesAreThoseOfScipysBinomtest) {
  struct Known {
    std::size_t wins, rounds;
    double p;
  };
  for (const auto& [wins, rounds, p] :
       std::initializer_list<Known>{{1, 1, 1.0},
                                    {6, 12, 1.0},
                                    {7, 13, 1.0},
                                    {12, 12, 0.00048828125},
                                    {2, 12, 0.03857421875},
                                    {15, 20, 0.04138946533203125},
                                    {21, 31, 0.07075554598122835},
                                    {900, 1000, 1.3403435580012363e-161},
                                    {5100, 10000, 0.04658552770494645},
                                    {4500, 9999, 1.7075384581312223e-23}}) {
    EXPECT_NEAR(judge_alone(wins_of(wins, rounds)).p_value, p, p * 1e-10) << wins << "/" << rounds;
  }
}

TEST(SweepStatistics, IntervalsAreThoseOfScipysQuantileTest) {
  struct Known {
    std::size_t rounds;
    double low, high;
  };
  for (const auto& [rounds, low, high] : std::initializer_list<Known>{{6, 1, 6},
                                                                      {8, 1, 8},
                                                                      {9, 2, 8},
                                                                      {12, 3, 10},
                                                                      {20, 6, 15},
                                                                      {31, 10, 22},
                                                                      {100, 40, 61},
                                                                      {10000, 4902, 5099}}) {
    Ratios ranks;
    for (std::size_t rank = rounds; rank > 0; --rank) ranks.push_back(static_cast<double>(rank));
    const Estimate estimate = judge_alone(ranks);
    EXPECT_EQ(estimate.rounds, rounds);
    EXPECT_EQ(estimate.low, low) << rounds;
    EXPECT_EQ(estimate.high, high) << rounds;
  }
}

TEST(SweepStatistics, HolmStepsDownAndCountsCasesThatFailed) {
  const std::vector<Ratios> family{
      wins_of(10, 12), {}, wins_of(12, 12), wins_of(1, 12), wins_of(11, 12)};
  const auto estimates = judge(family, {});
  const std::vector<double> in_4096{2 * 158, 4096, 5 * 2, 4 * 26, 4 * 26};
  const std::vector verdicts{Verdict::undecided, Verdict::undecided, Verdict::faster,
                             Verdict::slower, Verdict::faster};
  for (std::size_t at = 0; at < family.size(); ++at) {
    EXPECT_NEAR(estimates[at].p_value * 4096, in_4096[at], 1e-9) << at;
    EXPECT_EQ(estimates[at].verdict, verdicts[at]) << at;
  }
  EXPECT_EQ(estimates[1].rounds, 0U);
  EXPECT_FALSE(estimates[1].low);
}

TEST(SweepStatistics, OneClearlySlowerCaseOfTwentyFourIsCalledSlowerAfterTwelveRounds) {
  std::vector<Ratios> family(24, wins_of(6, 12));
  family[7] = wins_of(0, 12);
  EXPECT_EQ(judge(family, {})[7].verdict, Verdict::slower);
}

TEST(SweepStatistics, ANoiselessGainWithinTheMarginIsStillFaster) {
  const double ratio = 172'158.0 / 175'140;
  const Estimate estimate = judge_alone(Ratios(12, ratio));
  EXPECT_EQ(estimate.verdict, Verdict::faster);
  EXPECT_EQ(estimate.low, ratio);
  EXPECT_EQ(estimate.high, ratio);
}

TEST(SweepStatistics, IdenticalTimesAreEquivalentEvenWithNoMargin) {
  for (const double margin : {0.0, 0.02}) {
    const Estimate estimate = judge_alone(Ratios(12, 1), {.margin = margin});
    EXPECT_EQ(estimate.verdict, Verdict::equivalent);
    EXPECT_EQ(estimate.p_value, 1);
  }
}

TEST(SweepStatistics, TiesAreNoEvidenceOfADifference) {
  Ratios ratios(20, 1);
  std::fill_n(ratios.begin(), 9, 0.5);
  EXPECT_EQ(judge_alone(ratios).verdict, Verdict::undecided);
}

TEST(SweepStatistics, EquivalenceNeedsEvidenceAndIsCorrectedForTheFamily) {
  const Ratios wide = wins_of(6, 12);
  EXPECT_EQ(judge_alone(wide).verdict, Verdict::undecided);
  EXPECT_EQ(judge_alone(wide, {.margin = 0.11}).verdict, Verdict::equivalent);

  const std::vector<Ratios> family{Ratios(6, 1), wide};
  EXPECT_EQ(judge_alone(family[0]).verdict, Verdict::equivalent);
  EXPECT_EQ(judge(family, {})[0].verdict, Verdict::undecided);
}

TEST(SweepStatistics, OutliersOfAnySizeCountAsOneRoundEach) {
  Ratios ratios(20, 0.95);
  ratios[3] = std::numeric_limits<double>::infinity();
  ratios[9] = 1e6;
  ratios[11] = 0;
  const Estimate estimate = judge_alone(ratios);
  EXPECT_EQ(estimate.verdict, Verdict::faster);
  EXPECT_EQ(estimate.median, 0.95);
  EXPECT_EQ(estimate.high, 0.95);
}

TEST(SweepStatistics, FiveRoundsGiveNeitherVerdictNorInterval) {
  for (std::size_t rounds = 1; rounds <= 5; ++rounds) {
    for (const double ratio : {0.5, 1.0}) {
      const Estimate estimate = judge_alone(Ratios(rounds, ratio));
      EXPECT_EQ(estimate.verdict, Verdict::undecided);
      EXPECT_EQ(estimate.median, ratio);
      EXPECT_FALSE(estimate.low || estimate.high);
    }
  }
}

TEST(SweepStatistics, TheFewestRoundsAreJustEnoughForAVerdict) {
  for (const std::size_t size : {1U, 2U, 3U, 4U, 24U, 200U}) {
    for (const double alpha : {0.01, 0.05, 0.3}) {
      const auto verdict_after = [&](std::size_t rounds) {
        return judge(std::vector(size, Ratios(rounds, 0.5)), {.alpha = alpha})[0].verdict;
      };
      EXPECT_EQ(verdict_after(fewest_rounds(size, alpha)), Verdict::faster);
      EXPECT_EQ(verdict_after(fewest_rounds(size, alpha) - 1), Verdict::undecided);
    }
  }
}

TEST(SweepStatistics, AloneACasesVerdictCanBeReadFromItsInterval) {
  std::mt19937_64 random(1);  // NOLINT(cert-msc32-c,cert-msc51-cpp)
  std::array<int, 4> seen{};
  for (int trial = 0; trial < 4000; ++trial) {
    // Steps of 1/64 make ties with 1 and with the margin common.
    Ratios ratios(6 + random() % 30);
    const std::uint64_t lowest = 58 + random() % 8;
    for (double& ratio : ratios) ratio = static_cast<double>(lowest + random() % 6) / 64;
    const Estimate estimate = judge_alone(ratios, {.margin = 2.0 / 64});
    Verdict expected = Verdict::undecided;
    if (estimate.low >= 62.0 / 64 && estimate.high <= 66.0 / 64) expected = Verdict::equivalent;
    if (estimate.high < 1.0) expected = Verdict::faster;
    if (estimate.low > 1.0) expected = Verdict::slower;
    ASSERT_EQ(estimate.verdict, expected) << trial;
    ++seen.at(static_cast<std::size_t>(expected));
  }
  EXPECT_GT(std::ranges::min(seen), 100);
}

}  // namespace
}  // namespace shardwise::sweep
