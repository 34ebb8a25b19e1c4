#include "tools/sweep/ledger.hpp"

#include <algorithm>
#include <array>
#include <cmath>

#include "base/fail.hpp"

namespace shardwise::sweep {

std::string_view status_name(Status status) {
  constexpr auto names = std::to_array<std::string_view>(
      {"passed", "rejected", "wrong", "crashed", "timed_out", "not_run"});
  return names.at(static_cast<std::size_t>(status));
}

bool Series::has(std::size_t who, std::int64_t round) const {
  const auto found = values.find(who);
  return found != values.end() && found->second.contains(round);
}

std::vector<std::size_t> Series::entrants() const {
  std::vector<std::size_t> all{control, twin};
  std::ranges::set_difference(cases, dropped, std::back_inserter(all));
  return all;
}

bool Series::is_finished() const {
  return !is_abandoned() &&
         std::ranges::all_of(entrants(), [&](std::size_t who) { return has(who, end_round - 1); });
}

std::vector<double> Series::times(std::size_t who) const {
  std::vector<double> all;
  for (std::int64_t round = 0; round < end_round; ++round) {
    if (has(who, round)) all.push_back(values.at(who).at(round));
  }
  return all;
}

std::vector<double> Series::ratios(std::size_t who) const {
  std::vector<double> all;
  for (std::int64_t round = 0; round < end_round && !dropped.contains(who); ++round) {
    if (!has(who, round) || !has(control, round)) continue;
    all.push_back(values.at(who).at(round) / values.at(control).at(round));
  }
  return all;
}

void Ledger::apply(const Event& event) {
  std::visit([&](const auto& held) { note(held); }, event);
}

const Series* Ledger::screening_of(std::size_t who) const {
  const auto found = std::ranges::find_if(series_, [&](const Series& one) {
    return one.phase == Phase::screening && (who == control || one.cases.contains(who)) &&
           !one.dropped.contains(who) && one.is_finished();
  });
  return found == series_.end() ? nullptr : &*found;
}

Ledger::CaseState& Ledger::state_of(std::size_t who) {
  if (who >= cases_.size()) fail("the cohort has no case {}.", who);
  return cases_[who];
}

void Ledger::note(const Prepared& event) {
  const bool passed = event.attempt.status == Status::passed;
  if (!event.who) {
    is_cohort_prepared_ = passed;
  } else if (passed) {
    state_of(*event.who).is_prepared = true;
  } else {
    state_of(*event.who).failure = event.attempt;
  }
}

void Ledger::note(const SeriesBegun& event) {
  for (const auto* set : {&event.cases, &event.among}) {
    for (const std::size_t who : *set) state_of(who);
  }
  const std::uint64_t rounds =
      event.phase == Phase::screening ? protocol_.rounds : protocol_.confirm_rounds;
  // A confirmation follows a screening, which has warmed everything.
  const std::uint64_t warmup = event.phase == Phase::screening ? protocol_.warmup : 0;
  series_.push_back({event, -static_cast<std::int64_t>(warmup), static_cast<std::int64_t>(rounds)});
}

void Ledger::note(const Sampled& event) {
  if (event.series >= series_.size()) fail("series {} has not begun.", event.series);
  Series& series = series_[event.series];
  const std::size_t who = event.who == twin ? control : event.who;
  const bool is_due = event.round == series.first_round ||
                      (event.round < series.end_round && event.round > series.first_round &&
                       series.has(event.who, event.round - 1));
  if (!is_due || series.has(event.who, event.round) ||
      (who != control && !series.cases.contains(who))) {
    fail("a sample of round {} is repeated, or out of order.", event.round);
  }
  if (event.attempt.status != Status::passed) {
    state_of(who).failure = event.attempt;
    series.dropped.insert(who);
    return;
  }
  if (!std::isfinite(event.attempt.value) || event.attempt.value <= 0) {
    fail("a sample passed with the value {}.", event.attempt.value);
  }
  series.values[event.who][event.round] = event.attempt.value;
  state_of(who).counters = event.attempt.counters;
}

// Nothing that was measured of it before counts any more, or it could win without being run again.
void Ledger::note(const Retried& event) {
  state_of(event.who) = {};
  for (Series& series : series_) {
    series.among.erase(event.who);
    if (event.who == control || series.cases.contains(event.who)) series.dropped.insert(event.who);
  }
}

void Ledger::note(const Accepted& event) { state_of(event.who).is_accepted = true; }

}  // namespace shardwise::sweep
