#include "tools/sweep/engine.hpp"

#include <algorithm>
#include <cmath>
#include <mutex>

#include "base/fail.hpp"
#include "base/os/path.hpp"
#include "base/os/publication.hpp"
#include "base/os/workers.hpp"
#include "base/text.hpp"
#include "tools/sweep/ledger.hpp"
#include "tools/sweep/runner.hpp"
#include "tools/sweep/secrets.hpp"
#include "tools/sweep/workspace.hpp"

namespace shardwise::sweep {
namespace {

constexpr std::uint64_t most_rounds = 10'000;

void validate(const Protocol& protocol) {
  for (const auto& [name, value] : {std::pair{"rounds", protocol.rounds},
                                    {"confirm_rounds", protocol.confirm_rounds},
                                    {"finalists", protocol.finalists}}) {
    if (value < 1 || value > most_rounds)
      fail("{} must be 1 to {}, not {}.", name, most_rounds, value);
  }
  if (protocol.warmup > most_rounds) fail("warmup must be at most {}.", most_rounds);
  if (std::isnan(protocol.alpha) || protocol.alpha <= 0 || protocol.alpha > 0.5)
    fail("alpha must be above 0 and at most 0.5.");
  if (std::isnan(protocol.margin) || protocol.margin < 0 || protocol.margin >= 1)
    fail("margin must be at least 0 and below 1.");
}

bool is_failure(const std::optional<Attempt>& attempt) {
  return attempt && attempt->status != Status::rejected;
}

void write_case_file(const std::string& path, std::string_view content, bool is_secret) {
  os::PendingFile pending(path);
  os::File file = os::File::create(pending.staged());
  if (is_secret) os::make_private(pending.staged());
  file.write_at(0, std::as_bytes(std::span(content)));
  file.close();
  pending.commit();
}

class Engine {
 public:
  Engine(const Cohort& cohort, const RunOptions& options, std::set<std::size_t> selected)
      : cohort_(cohort),
        options_(options),
        selected_(std::move(selected)),
        secrets_(cohort),
        workspace_(options.output, cohort, options.overwrite, {1, options.on_progress}),
        ledger_(cohort.cases.size(), cohort.protocol),
        journal_(workspace_.path_of(journal_file), ledger_) {
    for (std::size_t who = 0; who < cohort.cases.size(); ++who) {
      const Case& one = cohort.cases[who];
      steps_.push_back(one.rejection ? Steps() : one.steps(workspace_.paths(who)));
    }
  }

  Report run() {
    accept_and_retry();
    prepare();
    const Runner runner(cohort_, children_, options_.timeout,
                        [&] { show_progress(progress_.stage); });
    measure_remaining(
        ledger_, selected_,
        {.measure = [&](std::size_t who) { return measure(runner, who == twin ? control : who); },
         .record = [&](const Event& event) { journal_.append(event); },
         .begin_round = [&](const Series& series,
                            std::int64_t round) { return begin_round(series, round); }});
    journal_.sync();

    Report report = make_report();
    os::announce_commit({1, options_.on_progress});
    if (options_.on_conclusion) options_.on_conclusion(report);
    os::PendingFile(workspace_.path_of(json_file)).commit_text(to_json(report) + '\n');
    os::PendingFile(workspace_.path_of(csv_file)).commit_text(to_csv(report));
    os::PendingFile(workspace_.path_of(page_file)).commit_text(to_html(report));
    return report;
  }

 private:
  void record(const Event& event) {
    const std::lock_guard lock(mutex_);
    journal_.append(event);
    ledger_.apply(event);
  }

  void show_progress(std::string_view stage) const {
    if (options_.on_progress)
      options_.on_progress({stage, progress_.unit, progress_.done, progress_.total});
  }

  void accept_and_retry() {
    for (const std::size_t who : find_cases(cohort_, options_.accept)) {
      if (who == control)
        fail("the control cannot be accepted, since nothing is measured without it.");
      if (!is_failure(ledger_.cases()[who].failure)) {
        fail("{} has not failed, so there is nothing to accept.",
             excerpt(concealed_name(cohort_.cases[who].name)));
      }
      if (!ledger_.cases()[who].is_accepted) record(Accepted{who});
    }
    for (std::size_t who = 0; options_.retry && who < cohort_.cases.size(); ++who) {
      const Ledger::CaseState& state = ledger_.cases()[who];
      const bool is_named = !options_.only.empty() && selected_.contains(who);
      const bool is_due = who == control ? state.failure.has_value()
                                         : selected_.contains(who) && is_failure(state.failure);
      if (!is_due || (!is_named && state.is_accepted)) continue;
      workspace_.claim_outputs();
      record(Retried{who});
    }
  }

  void prepare() {
    const Execution execution{options_.jobs, options_.on_progress};
    const auto runner_for = [&](const Task& task) {
      return Runner(cohort_, children_, options_.timeout, [&task] { task.checkpoint(); });
    };
    if (cohort_.prepare && !ledger_.is_cohort_prepared()) {
      os::as_task(execution, "preparing", [&](const Task& task) {
        const Paths paths = workspace_.paths();
        const Attempt attempt = runner_for(task).prepare(cohort_.prepare(paths), paths.shared);
        if (attempt.status != Status::passed) {
          fail_on(ErrorKind::io, options_.output, "cannot be prepared: {}.", attempt.detail);
        }
        os::sync_tree(paths.shared);
        record(Prepared{std::nullopt, attempt});
      });
    }
    std::vector<std::size_t> due{control};
    due.insert(due.end(), selected_.begin(), selected_.end());
    std::erase_if(due, [&](std::size_t who) {
      return ledger_.cases()[who].is_prepared || ledger_.cases()[who].failure;
    });
    if (!due.empty()) workspace_.claim_outputs();
    const Progress stage{"preparing", Progress::Unit::files, 0, due.size()};
    os::parallel_for(due.size(), execution, stage, [&](std::size_t i, const Task& task) {
      const std::string folder = workspace_.paths(due[i]).own;
      os::make_folders(folder);
      for (const auto& [name, content] : steps_[due[i]].files) {
        write_case_file(os::join(folder, name), content, secrets_.are_in(content));
      }
      Attempt attempt = runner_for(task).prepare(steps_[due[i]].prepare, folder);
      workspace_.require_unchanged();
      // Its files must be on disk before the journal records the preparation as done.
      os::sync_tree(folder);
      record(Prepared{due[i], std::move(attempt)});
      task.checkpoint(1);
    });
  }

  std::shared_ptr<void> begin_round(const Series& series, std::int64_t round) {
    workspace_.claim_outputs();
    const std::uint64_t per_round = series.measured_cases().size();
    progress_ = {round < 0                          ? "warming up"
                 : series.phase == Phase::screening ? "screening"
                                                    : "confirming",
                 Progress::Unit::samples,
                 static_cast<std::uint64_t>(round - series.first_round) * per_round,
                 static_cast<std::uint64_t>(series.end_round - series.first_round) * per_round};
    return workspace_.lock_device([&] { show_progress("waiting for the device"); });
  }

  Attempt measure(const Runner& runner, std::size_t who) {
    show_progress(progress_.stage);
    Attempt attempt = runner.sample(steps_[who], workspace_.paths(who).own);
    // A signal that ends the sweep may have ended the sample too, which is not the case's fault.
    if (attempt.status != Status::passed) show_progress(progress_.stage);
    workspace_.require_unchanged();
    ++progress_.done;
    return attempt;
  }

  [[nodiscard]] Report make_report() const {
    Report report{concealed(cohort_), options_.output, {}, conclude(ledger_), true};
    if (const auto& folder = workspace_.set_aside()) {
      report.files["set_aside"] = os::join(options_.output, os::file_name(*folder));
    }
    for (std::size_t who = 0; who < cohort_.cases.size(); ++who) {
      const Ledger::CaseState& state = ledger_.cases()[who];
      CaseReport& one = report.cases.emplace_back(
          CaseReport{.is_accepted = state.is_accepted,
                     .is_checked = !steps_[who].check.empty() || steps_[who].inspect,
                     .folder = os::join("cases", os::file_name(workspace_.paths(who).own))});
      if (const auto& rule = cohort_.cases[who].rejection) {
        one.status = Status::rejected;
        one.detail = *rule;
      } else if (state.failure) {
        one.status = state.failure->status;
        one.detail = secrets_.removed_from(state.failure->detail);  // Release 0.1.0 kept them.
      } else if (report.conclusion.cases[who].value) {
        one.status = Status::passed;
        one.counters = state.counters;
      }
      if (is_failure(state.failure) && !state.is_accepted) report.passed = false;
    }
    report.passed = report.passed && report.cases[control].status == Status::passed;
    for (const Series& series : ledger_.series()) {
      for (const auto& [who, rounds] : series.values) report.samples += rounds.size();
    }
    return report;
  }

  const Cohort& cohort_;
  const RunOptions& options_;
  std::set<std::size_t> selected_;
  Secrets secrets_;
  os::Children children_;  // First, so that its guard inherits no lock.
  Workspace workspace_;
  Ledger ledger_;
  Journal journal_;
  std::vector<Steps> steps_;
  std::mutex mutex_;
  Progress progress_{};
};

}  // namespace

std::vector<std::size_t> find_cases(const Cohort& cohort, const std::vector<std::string>& names) {
  validate(cohort.protocol);
  std::map<std::string, std::size_t> positions;
  std::vector<std::string_view> known;
  for (const Case& one : cohort.cases) {
    if (one.name.empty()) fail("a case has an empty name.");
    const auto [entry, is_new] = positions.emplace(concealed_name(one.name), known.size());
    if (!is_new) fail("two cases are named {}.", excerpt(entry->first));
    known.emplace_back(entry->first);
  }
  std::vector<std::size_t> found;
  for (const std::string& given : names) {
    const std::string name = positions.contains(given) ? given : concealed_name(given);
    if (!positions.contains(name))
      fail("there is no case named {}.\n{}", excerpt(name), suggest(name, known));
    found.push_back(positions.at(name));
  }
  return found;
}

Report run_sweep(const Cohort& cohort, const RunOptions& options) {
  const auto named = find_cases(cohort, options.only);
  find_cases(cohort, options.accept);
  if (const auto& rule = cohort.cases.at(control).rejection)
    fail("the control is invalid: {}", *rule);
  if (!(options.timeout > 0)) fail("the timeout must be above 0.");
  std::set<std::size_t> selected(named.begin(), named.end());
  for (std::size_t who = 0; named.empty() && who < cohort.cases.size(); ++who) selected.insert(who);
  std::erase_if(selected,
                [&](std::size_t who) { return who == control || cohort.cases[who].rejection; });
  return Engine(cohort, options, std::move(selected)).run();
}

}  // namespace shardwise::sweep
