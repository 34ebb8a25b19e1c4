#include "tools/sweep/ledger.hpp"

#include <algorithm>
#include <array>
#include <cmath>

#include "base/fail.hpp"
#include "base/json.hpp"
#include "base/os/path.hpp"
#include "base/text.hpp"

namespace shardwise::sweep {
namespace {

Json::Object with_attempt(Json::Object json, const Attempt& attempt) {
  json.emplace_back("status", status_name(attempt.status));
  if (attempt.value > 0) json.emplace_back("value", attempt.value);
  if (!attempt.detail.empty()) json.emplace_back("detail", attempt.detail);
  if (!attempt.counters.empty()) {
    json.emplace_back("counters", Json::Object(attempt.counters.begin(), attempt.counters.end()));
  }
  return json;
}

Json::Object to_json(const Prepared& event) {
  return with_attempt({{"event", "prepared"}, {"case", event.who}}, event.attempt);
}

Json::Object to_json(const SeriesBegun& event) {
  return {{"event", event.phase == Phase::screening ? "screening" : "confirmation"},
          {"cases", Json::List(event.cases.begin(), event.cases.end())},
          {"among", Json::List(event.among.begin(), event.among.end())}};
}

Json::Object to_json(const Sampled& event) {
  return with_attempt({{"event", "sample"},
                       {"series", event.series},
                       {"round", event.round},
                       {"case", event.who == twin ? Json("twin") : Json(event.who)}},
                      event.attempt);
}

Json::Object to_json(const Retried& event) { return {{"event", "retried"}, {"case", event.who}}; }
Json::Object to_json(const Accepted& event) { return {{"event", "accepted"}, {"case", event.who}}; }

double number_of(const Json& json) {
  const auto value = parse_real(json.dump());
  if (!value) fail("a number was expected, not {}.", excerpt(json.dump()));
  return *value;
}

Attempt attempt_of(const Json& json) {
  Attempt attempt;
  const std::string& status = json.at("status").as_string();
  while (status_name(attempt.status) != status) {
    attempt.status = static_cast<Status>(static_cast<int>(attempt.status) + 1);
    if (attempt.status == Status::not_run) fail("{} is not a status.", excerpt(status));
  }
  if (const Json* value = json.find("value")) attempt.value = number_of(*value);
  if (const Json* detail = json.find("detail")) attempt.detail = detail->as_string();
  if (const Json* counters = json.find("counters")) {
    for (const auto& [name, value] : counters->as_object())
      attempt.counters[name] = number_of(value);
  }
  return attempt;
}

Event event_of(const Json& json) {
  const std::string& kind = json.at("event").as_string();
  if (kind == "screening" || kind == "confirmation") {
    const auto cases = json.at("cases").as_unsigned_list();
    const auto among = json.at("among").as_unsigned_list();
    return SeriesBegun{kind == "screening" ? Phase::screening : Phase::confirmation,
                       {cases.begin(), cases.end()},
                       {among.begin(), among.end()}};
  }
  const Json& who = json.at("case");
  if (kind == "retried") return Retried{who.as_unsigned()};
  if (kind == "accepted") return Accepted{who.as_unsigned()};
  if (kind == "prepared") {
    return Prepared{who.dump() == "null" ? std::nullopt : std::optional(who.as_unsigned()),
                    attempt_of(json)};
  }
  if (kind != "sample") fail("{} is not an event.", excerpt(kind));
  const double round = number_of(json.at("round"));
  if (round < -0x1p53 || round > 0x1p53) fail("there is no round {}.", round);
  return Sampled{json.at("series").as_unsigned(), static_cast<std::int64_t>(round),
                 who.dump() == R"("twin")" ? twin : who.as_unsigned(), attempt_of(json)};
}

os::File open_journal(const std::string& path) {
  auto file = os::File::try_open_or_create(path);
  if (!file) fail_on(ErrorKind::not_found, os::parent(path), "was removed during the sweep.");
  return std::move(*file);
}

}  // namespace

std::string_view status_name(Status status) {
  constexpr auto names = std::to_array<std::string_view>(
      {"passed", "rejected", "wrong", "crashed", "timed_out", "not_run"});
  return names.at(static_cast<std::size_t>(status));
}

bool Series::has(std::size_t who, std::int64_t round) const {
  const auto found = values.find(who);
  return found != values.end() && found->second.contains(round);
}

std::vector<std::size_t> Series::measured_cases() const {
  std::vector<std::size_t> all{control, twin};
  std::ranges::set_difference(cases, dropped, std::back_inserter(all));
  return all;
}

bool Series::is_finished() const {
  return !is_abandoned() && std::ranges::all_of(measured_cases(), [&](std::size_t who) {
    return has(who, end_round - 1);
  });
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

// Its earlier samples are dropped, or it could win without being run again.
void Ledger::note(const Retried& event) {
  state_of(event.who) = {};
  for (Series& series : series_) {
    series.among.erase(event.who);
    if (event.who == control || series.cases.contains(event.who)) series.dropped.insert(event.who);
  }
}

void Ledger::note(const Accepted& event) { state_of(event.who).is_accepted = true; }

std::size_t replay(std::string_view text, Ledger& ledger) {
  // After a power cut, what had not been synced may read as zeros.
  text = text.substr(0, text.find('\0'));
  std::size_t at = 0;
  for (std::size_t line = 1, end = 0; (end = text.find('\n', at)) != std::string_view::npos;
       at = end + 1, ++line) {
    try {
      const std::string_view record = trim(text.substr(at, end - at));
      if (!record.empty()) ledger.apply(event_of(Json::parse(std::string(record))));
    } catch (const Error& error) {
      fail("in line {}, {}", line, error.what());
    }
  }
  return at;
}

Journal::Journal(const std::string& path, Ledger& ledger) : file_(open_journal(path)) {
  const std::string text = os::read_file(path).value_or("");
  size_ = within(path, "is damaged", [&] { return replay(text, ledger); });
  if (size_ < text.size()) {
    file_.truncate(size_);
    sync();  // Or another power cut could bring the old tail back behind new lines.
  }
  if (text.empty()) os::sync_folder(os::parent(path));
}

void Journal::append(const Event& event) {
  const std::string line =
      std::visit([](const auto& held) { return Json(to_json(held)).dump(); }, event) + '\n';
  file_.write_at(size_, std::as_bytes(std::span(line)));
  size_ += line.size();
  // A sync for each of many short samples would cost more than they do.
  if (std::chrono::steady_clock::now() - synced_ > std::chrono::seconds(1)) sync();
}

void Journal::sync() {
  file_.sync();
  synced_ = std::chrono::steady_clock::now();
}

}  // namespace shardwise::sweep
