#include "tools/corpus/synth/families/families.hpp"

#include <gmock/gmock.h>

#include <cmath>
#include <deque>
#include <numbers>

#include "standard_draws.hpp"

namespace shardwise::corpus {
namespace {

using testing::ElementsAre;

/// Gives set values, in order, for the single draws. Each must be one that was asked for.
class ScriptedDraws final : public test::StandardDraws {
 public:
  ScriptedDraws(std::initializer_list<double> script) : script_(script) {}
  ~ScriptedDraws() override { EXPECT_THAT(script_, testing::IsEmpty()); }

  double uniform(double low, double high) override {
    const double value = script_.at(0);
    script_.pop_front();
    EXPECT_TRUE(low <= value && value <= high) << value << " for " << low << " to " << high;
    return value;
  }
  std::uint64_t integer(std::uint64_t low, std::uint64_t high) override {
    return static_cast<std::uint64_t>(
        uniform(static_cast<double>(low), static_cast<double>(high - 1)));
  }

 private:
  std::deque<double> script_;
};

constexpr double run = 0;
constexpr double skip = 1;

TEST(Spikes, PulsesRepeatAndAreCutAtTheEnd) {
  const Parameters parameters{.spikes = {.period = Counts{2, 20}, .noise = {0, 0}}};
  ScriptedDraws draws{/*baseline*/ 1, /*period*/ 13, /*width*/ 12, /*height*/ 2, 0,
                      /*down*/ 0};
  std::vector<float> row(16);
  std::string formula;
  draw_spikes<float>(parameters, draws, row, &formula);
  EXPECT_THAT(row, ElementsAre(1, 0, -1, -1, -1, -1, -1, -1, -1, -1, 0, 1, 1, 1, 0, -1));
  EXPECT_EQ(formula, "downward pulses(period 13, width 12) + normal noise(0)");
}

TEST(Spikes, EvenTheNarrowestPulseReachesItsHeight) {
  for (std::uint64_t width = 1; width < 10; ++width) {
    const Parameters parameters{.spikes = {{0, 0}, Counts{6, 6}, Counts{width, width}, {2, 2}, {}}};
    test::StandardDraws draws(width);
    std::vector<double> row(16);
    draw_spikes<double>(parameters, draws, row);
    EXPECT_EQ(std::ranges::max(row) - std::ranges::min(row), 2) << width;
    EXPECT_TRUE(std::equal(row.begin() + 6, row.end(), row.begin())) << width;
  }
}

TEST(Tsi, APiecewiseTrendBendsAtItsCornerAndAShiftLasts) {
  ScriptedDraws draws{run, 3, /*corner*/ 8, 2, -1, skip, skip, skip, run, 1, /*at*/ 12, 3, 0};
  std::vector<double> row(17);
  std::string formula;
  draw_tsi<double>({}, draws, row, &formula);
  EXPECT_THAT((std::array{row[4], row[8], row[11], row[12], row[16]}),
              ElementsAre(0.5, 1, 1 - 3.0 / 16, 0.75 - 3, 0.5 - 3));
  EXPECT_EQ(formula, "piecewise linear trend + level shifts(1)");
}

TEST(Tsi, ARepeatedPositionKeepsOnlyItsLastOutlier) {
  const Parameters parameters{.tsi = {.outliers = Counts{3, 3}}};
  ScriptedDraws draws{skip, skip, skip, run, 3, /*at*/ 5, 2, 5, /*size*/ 3, 4, 8, 1, 1, 0, skip};
  std::vector<double> row(16);
  draw_tsi<double>(parameters, draws, row);
  EXPECT_EQ(row[2], 4 * 0.1);
  EXPECT_EQ(row[5], -8 * 0.1);
  EXPECT_EQ(std::ranges::count(row, 0), 14);
}

TEST(Tsi, ASquareWaveIsTheSignOfTheSineEvenAtItsZeros) {
  constexpr double pi = std::numbers::pi;
  for (const double period : {2.0, 4.0, 365.25}) {
    for (const double phase : {0.0, 1e-12, 1.0, pi / 2, pi}) {
      ScriptedDraws draws{skip, run, 1, /*amplitude*/ 2, phase, /*square*/ 2, skip, skip, skip};
      std::vector<double> row(Parameters::max_length);
      draw_tsi<double>({.periods = {period}}, draws, row);
      for (int i = 0; i < std::ssize(row); ++i) {
        const double sine = std::sin(2 * pi * i / period + phase);
        ASSERT_EQ(row[i], sine == 0 ? 0 : std::copysign(2, sine)) << period << " at " << i;
      }
    }
  }
}

TEST(Tsi, PeriodsAboveHalfTheLengthAreNeverDrawn) {
  ScriptedDraws draws{skip, run, skip, skip, skip};
  std::vector<float> row(17, 1);
  std::string formula;
  draw_tsi<float>({.periods = {8.5, 9}}, draws, row, &formula);
  EXPECT_THAT(row, testing::Each(0));
  EXPECT_EQ(formula, "zero");
}

}  // namespace
}  // namespace shardwise::corpus
