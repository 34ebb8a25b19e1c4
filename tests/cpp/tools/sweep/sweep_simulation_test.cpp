// The real campaign on machines that do not exist, where the truth is known. docs/sweeps.md has
// the table that this prints with SHARDWISE_SIMULATED_SWEEPS=5000.

#include <fmt/format.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <numbers>
#include <random>

#include "base/text.hpp"
#include "report/document.hpp"
#include "tools/sweep/campaign.hpp"

namespace shardwise::sweep {
namespace {

constexpr std::size_t candidates = 20;

struct Drift {
  std::string_view name;
  bool trend = false;
  bool walk = false;
  bool bursts = false;
  bool tails = false;
};

constexpr std::array all_drifts{Drift{.name = "none"},
                                Drift{.name = "trend", .trend = true},
                                Drift{.name = "random walk", .walk = true},
                                Drift{.name = "bursts", .bursts = true},
                                Drift{.name = "heavy tails", .tails = true},
                                Drift{"all four", true, true, true, true}};

#ifdef __SANITIZE_ADDRESS__
// The others run no other code, and take long under a sanitizer.
constexpr std::array drifts{all_drifts.back()};
#else
constexpr std::array drifts = all_drifts;
#endif

/// The standard's distributions differ between libraries, so it makes its own.
class Machine {
 public:
  Machine(const Drift& drift, std::uint64_t seed)
      : drift_(drift), random_(seed), slope_((seed % 2 == 0 ? 0.1 : -0.1) / 400) {}

  /// What the next sample's true time is multiplied by.
  double next() {
    if (drift_.trend) level_ += slope_;
    if (drift_.walk) level_ += 0.005 * normal();
    if (drift_.bursts && uniform() < (in_burst_ ? 0.1 : 0.01)) in_burst_ = !in_burst_;
    // Pareto with index 2, which has no variance.
    const double stall = drift_.tails && uniform() < 0.05 ? 0.1 / std::sqrt(uniform()) : 0;
    return std::exp(level_ + 0.02 * normal()) * (in_burst_ ? 1.3 : 1) * (1 + stall);
  }

 private:
  double uniform() { return std::ldexp(static_cast<double>((random_() >> 11) + 1), -53); }
  double normal() {
    const double radius = std::sqrt(-2 * std::log(uniform()));
    return radius * std::cos(2 * std::numbers::pi * uniform());
  }

  Drift drift_;
  std::mt19937_64 random_;
  double slope_;
  double level_ = 0;
  bool in_burst_ = false;
};

struct Outcome {
  Conclusion conclusion;
  std::size_t samples = 0;
};

Outcome simulate(const std::vector<double>& times, const Drift& drift, std::uint64_t seed) {
  Machine machine(drift, seed);
  Ledger ledger(times.size(), {.seed = seed});
  std::set<std::size_t> selected;
  for (std::size_t who = 1; who < times.size(); ++who) selected.insert(who);
  std::size_t samples = 0;
  measure_remaining(ledger, selected, {.measure = [&](std::size_t who) {
                      ++samples;
                      return Attempt{.value = times[who == twin ? control : who] * machine.next()};
                    }});
  return {conclude(ledger), samples};
}

/// The usual way, with as many samples: all of one case, then all of the next.
std::size_t lowest_mean_in_turn(const std::vector<double>& times, Machine machine,
                                std::size_t samples) {
  std::vector<double> sums(times.size());
  for (std::size_t who = 0; who < times.size(); ++who) {
    for (std::size_t i = 0; i * times.size() < samples; ++i)
      sums[who] += times[who] * machine.next();
  }
  return static_cast<std::size_t>(std::ranges::min_element(sums) - sums.begin());
}

std::uint64_t sweep_count() {
  const char* text = std::getenv("SHARDWISE_SIMULATED_SWEEPS");  // NOLINT(concurrency-mt-unsafe)
  return parse_unsigned(text != nullptr ? text : "").value_or(200);
}

/// The share of sweeps in which a way of choosing named the case with the gain, or one without.
struct Rates {
  double right = 0;
  double wrong = 0;
};
struct Comparison {
  Rates verdict;
  Rates shuffled_mean;
  Rates mean_in_turn;
};

Comparison compare_ways(const Drift& drift, double gain) {
  const std::uint64_t sweeps = sweep_count();
  Comparison found;
  for (std::uint64_t seed = 0; seed < sweeps; ++seed) {
    std::vector<double> times(1 + candidates, 1);
    times[1 + seed / 2 % candidates] -= gain;
    const auto count = [&](Rates& rates, std::size_t chosen) {
      if (chosen == control) return;
      (times[chosen] < 1 ? rates.right : rates.wrong) += 1 / static_cast<double>(sweeps);
    };
    const auto [conclusion, samples] = simulate(times, drift, seed);
    count(found.verdict, conclusion.winner.value_or(control));
    count(found.shuffled_mean, conclusion.lowest_mean.value_or(control));
    count(found.mean_in_turn, lowest_mean_in_turn(times, Machine(drift, seed), samples));
  }
  return found;
}

std::string percent(double share) { return fmt::format("{:.1f}%", 100 * share); }

TEST(SweepSimulation, WithNoRealGainAtMostOneSweepInTwentyHasAWinner) {
  doc::TextRows table{
      {"false winners", "verdict", "lowest mean, shuffled", "lowest mean, in turn"}};
  for (const Drift& drift : drifts) {
    const auto [verdict, shuffled, in_turn] = compare_ways(drift, 0);
    table.push_back({std::string(drift.name), percent(verdict.wrong), percent(shuffled.wrong),
                     percent(in_turn.wrong)});
    EXPECT_LE(verdict.wrong, 0.05) << drift.name;
    EXPECT_GT(shuffled.wrong, 0.5) << drift.name;
  }
  fmt::print("{}", doc::align_columns(table));
}

TEST(SweepSimulation, AGainOfFivePercentIsFoundNineTimesInTen) {
  doc::TextRows table{
      {"found (another named)", "verdict", "lowest mean, shuffled", "lowest mean, in turn"}};
  for (const Drift& drift : drifts) {
    const auto [verdict, shuffled, in_turn] = compare_ways(drift, 0.05);
    auto& row = table.emplace_back(1, std::string(drift.name));
    for (const Rates& rates : {verdict, shuffled, in_turn}) {
      row.push_back(fmt::format("{} ({})", percent(rates.right), percent(rates.wrong)));
    }
    EXPECT_GE(verdict.right, 0.9) << drift.name;
    EXPECT_LE(verdict.wrong, 0.05) << drift.name;
  }
  fmt::print("{}", doc::align_columns(table));
}

TEST(SweepSimulation, ConfirmationRemovesTheFlatteryOfHavingBeenChosen) {
  std::vector<double> screened;
  std::vector<double> confirmed;
  double covered = 0;
  for (std::uint64_t seed = 0; seed < sweep_count(); ++seed) {
    const Outcome outcome = simulate(std::vector<double>(1 + candidates, 1), drifts.back(), seed);
    for (const Finding& finding : outcome.conclusion.cases) {
      if (!finding.screening || !finding.confirmation) continue;
      screened.push_back(finding.screening->median);
      confirmed.push_back(finding.confirmation->median);
      if (finding.confirmation->low <= 1.0 && finding.confirmation->high >= 1.0) ++covered;
    }
  }
  covered /= static_cast<double>(confirmed.size());
  fmt::print("finalists with no gain: {:.4f} screened, {:.4f} confirmed, {} of intervals hold 1\n",
             median(screened), median(confirmed), percent(covered));
  EXPECT_LT(median(screened), 0.993);
  EXPECT_NEAR(median(confirmed), 1, 0.002);
  EXPECT_GT(covered, 0.93);
}

}  // namespace
}  // namespace shardwise::sweep
