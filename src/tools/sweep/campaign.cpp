#include "tools/sweep/campaign.hpp"

#include <algorithm>
#include <numeric>
#include <random>

namespace shardwise::sweep {
namespace {

using Cases = std::set<std::size_t>;

Cases without_failures(const Ledger& ledger, Cases cases) {
  std::erase_if(cases, [&](std::size_t who) { return ledger.cases()[who].failure.has_value(); });
  return cases;
}

/// The same in every process, so that a resumed round goes on in its order. `std::shuffle` is not:
/// the standard leaves its algorithm open.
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

/// The confirmation that answers for these candidates, or that was interrupted on its way to it.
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
  Campaign(Ledger& ledger, const Bench& bench) : ledger_(ledger), bench_(bench) {}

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

  void happen(const Event& event) {
    bench_.record(event);
    ledger_.apply(event);
  }

  void begin(const SeriesBegun& plan) {
    if (has_no_control()) return;
    happen(plan);
    run(ledger_.series().size() - 1);
  }

  void run(std::size_t number) {
    const Series& series = ledger_.series()[number];
    for (std::int64_t round = series.first_round; round < series.end_round; ++round) {
      std::optional<std::shared_ptr<void>> device;
      for (const std::size_t who : order_of(series, number, round, ledger_.protocol().seed)) {
        if (has_no_control() || series.is_abandoned()) return;
        if (series.has(who, round) || series.dropped.contains(who)) continue;
        if (!device) device = bench_.begin_round(series, round);
        happen(Sampled{number, round, who, bench_.measure(who)});
      }
    }
  }

  Ledger& ledger_;
  const Bench& bench_;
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

void conduct(Ledger& ledger, const Cases& selected, const Bench& bench) {
  Campaign campaign(ledger, bench);
  campaign.screen(selected);
  // If every finalist fails, the next best have their turn.
  for (Cases tried, candidates; (candidates = screened(ledger)) != tried; tried = candidates) {
    campaign.confirm(candidates);
  }
}

Conclusion conclude(const Ledger& ledger) {
  Conclusion conclusion{std::vector<Finding>(ledger.cases().size())};
  // A control that has once been wrong is no measure of anything.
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
