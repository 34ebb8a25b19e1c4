#include "tools/sweep/campaign.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>
#include <random>

namespace shardwise::sweep {
namespace {

// Every verdict comes from the sign test. The order within a round is random, so a case that is the
// same as the control beats it as often as a fair coin shows heads, whatever the machine's speed
// does meanwhile. docs/sweeps.md has the rules.

/// Element k is the two-sided p of k rounds against a claim and the rest for it:
/// 2 P(Binomial(rounds, 1/2) <= k), and at most 1.
std::vector<double> sign_test_table(std::size_t rounds) {
  // Weights are relative to the middle one, since 2^-rounds underflows.
  std::vector<double> table(rounds + 1);
  table[rounds / 2] = table[rounds - rounds / 2] = 1;
  for (std::size_t k = rounds / 2; k > 0; --k) {
    table[k - 1] = table[rounds - k + 1] =
        table[k] * static_cast<double>(k) / static_cast<double>(rounds - k + 1);
  }
  std::partial_sum(table.begin(), table.end(), table.begin());
  const double total = table.back();
  for (std::size_t k = 0; k <= rounds; ++k) {
    table[k] = 2 * k + 1 >= rounds ? 1 : 2 * table[k] / total;
  }
  return table;
}

/// Holm's step-down correction, in place.
void correct_for_family(std::vector<double>& p_values) {
  std::vector<std::size_t> order(p_values.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, {}, [&](std::size_t at) { return p_values[at]; });
  std::size_t left = order.size();
  double highest = 0;
  for (const std::size_t at : order) {
    highest = std::clamp(p_values[at] * static_cast<double>(left--), highest, 1.0);
    p_values[at] = highest;
  }
}

using Cases = std::set<std::size_t>;

Cases without_failures(const Ledger& ledger, Cases cases) {
  std::erase_if(cases, [&](std::size_t who) { return ledger.cases()[who].failure.has_value(); });
  return cases;
}

/// The order must be the same in every process, so that a resumed round continues in it. That rules
/// out `std::shuffle`, whose algorithm the standard leaves open.
std::vector<std::size_t> order_of(const Series& series, std::size_t number, std::int64_t round,
                                  std::uint64_t seed) {
  std::vector<std::size_t> order{control, twin};
  order.insert(order.end(), series.cases.begin(), series.cases.end());
  std::seed_seq seeds{seed & 0xFFFFFFFF, seed >> 32, std::uint64_t{number},
                      static_cast<std::uint64_t>(round - series.first_round)};
  std::mt19937_64 random(seeds);
  for (std::size_t left = order.size(); left > 1; --left) {
    std::swap(order[left - 1], order[random() % left]);
  }
  return order;
}

std::vector<Estimate> judge_cases(const Series& series, const Protocol& protocol) {
  std::vector<std::vector<double>> ratios;
  ratios.reserve(series.cases.size());
  for (const std::size_t who : series.cases) ratios.push_back(series.ratios(who));
  return judge(ratios, protocol);
}

Estimate judge_one(const std::vector<double>& ratios, const Protocol& protocol) {
  return judge({&ratios, 1}, protocol).front();
}

Cases screened(const Ledger& ledger) {
  Cases cases;
  for (std::size_t who = control + 1; who < ledger.cases().size(); ++who) {
    if (!ledger.cases()[who].failure && ledger.screening_of(who) != nullptr) cases.insert(who);
  }
  return cases;
}

/// The confirmation, finished or interrupted, whose finalists were chosen from these candidates.
std::optional<std::size_t> confirmation_for(const Ledger& ledger, const Cases& candidates) {
  for (std::size_t number = ledger.series().size(); number-- > 0;) {
    const Series& series = ledger.series()[number];
    if (series.phase != Phase::confirmation || series.is_abandoned()) continue;
    if (std::ranges::includes(series.dropped, series.cases)) continue;  // No finalist is left.
    const bool covers = series.is_finished() ? std::ranges::includes(series.among, candidates)
                                             : without_failures(ledger, series.among) == candidates;
    // A finalist that failed in it and has been retried needs another.
    if (covers && without_failures(ledger, series.dropped).empty()) return number;
  }
  return std::nullopt;
}

class Campaign {
 public:
  Campaign(Ledger& ledger, const Measurer& measurer) : ledger_(ledger), measurer_(measurer) {}

  void screen(const Cases& selected) {
    for (std::size_t number = 0; number < ledger_.series().size(); ++number) {
      const Series& series = ledger_.series()[number];
      const bool is_wanted =
          series.phase == Phase::screening && std::ranges::includes(selected, series.cases) &&
          std::ranges::none_of(series.cases, [&](std::size_t who) {
            return ledger_.screening_of(who) != nullptr ||
                   (ledger_.cases()[who].failure && !series.dropped.contains(who));
          });
      if (is_wanted) run(number);
    }
    Cases left = without_failures(ledger_, selected);
    std::erase_if(left, [&](std::size_t who) { return ledger_.screening_of(who) != nullptr; });
    if (!left.empty() || ledger_.screening_of(control) == nullptr) begin({Phase::screening, left});
  }

  void confirm(const Cases& candidates) {
    if (candidates.empty()) return;
    if (const auto number = confirmation_for(ledger_, candidates)) {
      run(*number);
      return;
    }
    std::vector<std::pair<double, std::size_t>> ranking;
    for (const std::size_t who : candidates) {
      ranking.emplace_back(median(ledger_.screening_of(who)->ratios(who)), who);
    }
    std::ranges::sort(ranking);
    ranking.resize(std::min<std::size_t>(ranking.size(), ledger_.protocol().finalists));
    Cases finalists;
    for (const auto& [ratio, who] : ranking) finalists.insert(who);
    begin({Phase::confirmation, finalists, candidates});
  }

 private:
  [[nodiscard]] bool has_no_control() const { return ledger_.cases()[control].failure.has_value(); }

  void record(const Event& event) {
    measurer_.record(event);
    ledger_.apply(event);
  }

  void begin(const SeriesBegun& plan) {
    if (has_no_control()) return;
    record(plan);
    run(ledger_.series().size() - 1);
  }

  void run(std::size_t number) {
    const Series& series = ledger_.series()[number];
    for (std::int64_t round = series.first_round; round < series.end_round; ++round) {
      std::optional<std::shared_ptr<void>> device;
      for (const std::size_t who : order_of(series, number, round, ledger_.protocol().seed)) {
        if (has_no_control() || series.is_abandoned()) return;
        if (series.has(who, round) || series.dropped.contains(who)) continue;
        if (!device) device = measurer_.begin_round(series, round);
        record(Sampled{number, round, who, measurer_.measure(who)});
      }
    }
  }

  Ledger& ledger_;
  const Measurer& measurer_;
};

void find_winner(const Series& series, const Protocol& protocol, Conclusion& conclusion) {
  std::vector<std::pair<double, std::size_t>> faster;
  for (const std::size_t who : series.cases) {
    const auto& estimate = conclusion.cases[who].confirmation;
    if (estimate && estimate->verdict == Verdict::faster)
      faster.emplace_back(estimate->median, who);
  }
  if (faster.empty()) return;
  std::ranges::sort(faster);
  conclusion.winner = faster.front().second;
  for (const auto& [ratio, who] : std::span(faster).subspan(1)) {
    std::vector<double> ratios = series.times(who);
    std::ranges::transform(ratios, series.times(*conclusion.winner), ratios.begin(),
                           std::divides());
    if (judge_one(ratios, protocol).verdict != Verdict::slower) {
      conclusion.tied_with_winner.push_back(who);
    }
  }
}

void add_screenings(const Ledger& ledger, Conclusion& conclusion) {
  double lowest = 0;
  const auto add_value = [&](const Series& series, std::size_t who) {
    if (ledger.screening_of(who) != &series || ledger.cases()[who].failure) return false;
    const std::vector<double> times = series.times(who);
    conclusion.cases[who].value = median(times);
    const double mean = std::reduce(times.begin(), times.end()) / static_cast<double>(times.size());
    if (!conclusion.lowest_mean || mean < lowest) {
      conclusion.lowest_mean = who;
      lowest = mean;
    }
    return true;
  };
  for (const Series& series : ledger.series()) {
    if (series.phase != Phase::screening || !series.is_finished()) continue;
    add_value(series, control);
    conclusion.twin = {median(series.times(twin)),
                       judge_one(series.ratios(twin), ledger.protocol())};
    const auto estimates = judge_cases(series, ledger.protocol());
    auto estimate = estimates.begin();
    for (const std::size_t who : series.cases) {
      if (add_value(series, who)) conclusion.cases[who].screening = *estimate;
      ++estimate;
    }
  }
}

}  // namespace

std::string_view verdict_name(Verdict verdict) {
  constexpr auto names =
      std::to_array<std::string_view>({"faster", "slower", "equivalent", "undecided"});
  return names.at(static_cast<std::size_t>(verdict));
}

std::vector<Estimate> judge(std::span<const std::vector<double>> ratios, const Protocol& protocol) {
  std::vector<Estimate> estimates(ratios.size());
  std::vector<double> p_differs(ratios.size(), 1);
  std::vector<double> p_within(ratios.size(), 1);
  for (std::size_t at = 0; at < ratios.size(); ++at) {
    if (ratios[at].empty()) continue;
    std::vector<double> sorted = ratios[at];
    std::ranges::sort(sorted);
    const std::size_t rounds = sorted.size();
    const auto below = [&](double limit) {
      return static_cast<std::size_t>(std::ranges::lower_bound(sorted, limit) - sorted.begin());
    };
    const auto above = [&](double limit) {
      return static_cast<std::size_t>(sorted.end() - std::ranges::upper_bound(sorted, limit));
    };
    const std::vector<double> p_of = sign_test_table(rounds);
    // A tie counts against a difference. Dropping ties, as is usual, would call a case faster whose
    // median is exactly 1.
    p_differs[at] = p_of[rounds - std::max(below(1), above(1))];
    p_within[at] = p_of[std::max(below(1 - protocol.margin), above(1 + protocol.margin))];

    estimates[at] = {.rounds = rounds, .median = median(sorted)};
    // The medians that the same test would not reject.
    for (std::size_t k = 0; k < rounds / 2 && p_of[k] <= protocol.alpha; ++k) {
      estimates[at].low = sorted[k];
      estimates[at].high = sorted[rounds - 1 - k];
    }
  }
  correct_for_family(p_differs);
  correct_for_family(p_within);
  for (std::size_t at = 0; at < ratios.size(); ++at) {
    Estimate& estimate = estimates[at];
    estimate.p_value = p_differs[at];
    if (p_differs[at] <= protocol.alpha) {
      estimate.verdict = estimate.median < 1 ? Verdict::faster : Verdict::slower;
    } else if (p_within[at] <= protocol.alpha) {
      estimate.verdict = Verdict::equivalent;
    }
  }
  return estimates;
}

std::uint64_t fewest_rounds(std::size_t family, double alpha) {
  int rounds = 2;
  while (std::ldexp(2 * static_cast<double>(family), -rounds) > alpha) ++rounds;
  return static_cast<std::uint64_t>(rounds);
}

double median(std::vector<double> values) {
  if (values.empty()) return std::nan("");
  const auto upper = values.begin() + std::ssize(values) / 2;
  std::ranges::nth_element(values, upper);
  if (values.size() % 2 == 1) return *upper;
  return std::midpoint(*std::max_element(values.begin(), upper), *upper);
}

void measure_remaining(Ledger& ledger, const Cases& selected, const Measurer& measurer) {
  Campaign campaign(ledger, measurer);
  campaign.screen(selected);
  // If every finalist fails, the next best have their turn.
  for (Cases tried, candidates; (candidates = screened(ledger)) != tried; tried = candidates) {
    campaign.confirm(candidates);
  }
}

Conclusion conclude(const Ledger& ledger) {
  Conclusion conclusion{std::vector<Finding>(ledger.cases().size())};
  // Once the control has been wrong, no ratio to it can be trusted.
  if (ledger.cases()[control].failure) return conclusion;
  add_screenings(ledger, conclusion);

  const auto number = confirmation_for(ledger, screened(ledger));
  if (!number || !ledger.series()[*number].is_finished()) return conclusion;
  const Series& series = ledger.series()[*number];
  const auto estimates = judge_cases(series, ledger.protocol());
  auto estimate = estimates.begin();
  for (const std::size_t who : series.cases) {
    if (!ledger.cases()[who].failure) conclusion.cases[who].confirmation = *estimate;
    ++estimate;
  }
  conclusion.twin.confirmation = judge_one(series.ratios(twin), ledger.protocol());
  find_winner(series, ledger.protocol(), conclusion);
  return conclusion;
}

}  // namespace shardwise::sweep
