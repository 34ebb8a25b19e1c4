#include <fmt/core.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cerrno>
#include <system_error>

#include "fault_jobs.hpp"
#include "network_mounts.hpp"
#include "power_cut.hpp"

namespace shardwise::test {
namespace {

using testing::HasSubstr;
using Next = FileLayer::Next;

constexpr int short_count = -1;

/// Spoils one call. If that is a close, what the descriptor had not synced is lost, as on NFS.
class Fault {
 public:
  Fault(int nth, int number) : left_(nth), number_(number) {}

  std::int64_t operator()(FileCall& call, const Next& next) {
    if (call.name == "pwrite")
      unsynced_.emplace(call.descriptor, std::pair(call.offset, call.size));
    const bool counts = number_ != short_count || call.size > 1;
    const bool is_due = counts && left_-- == 0;
    if (is_due) struck_ = fmt::format("{} of {}", call.name, call.path);
    if (is_due && call.name == "close" && number_ != EINTR) lose_writes(call.descriptor);
    if (call.name == "close" || call.name == "fsync") unsynced_.erase(call.descriptor);
    if (is_due && number_ == short_count) call.size /= 2;
    if (!is_due || number_ == short_count) return next();
    if (call.name.starts_with("close")) next();
    return failure(number_);
  }

  /// Empty if there were too few calls.
  [[nodiscard]] const std::string& struck() const { return struck_; }

 private:
  void lose_writes(int descriptor) const {
    for (const auto& [file, range] : unsynced_) {
      if (file != descriptor) continue;
      const std::string zeros(range.second, '\0');
      EXPECT_GE(::pwrite(file, zeros.data(), zeros.size(), static_cast<off_t>(range.first)), 0);
    }
  }

  int left_;
  int number_;
  std::string struck_;
  std::multimap<int, std::pair<std::size_t, std::size_t>> unsynced_;
};

class EveryJob : public testing::TestWithParam<Job> {
 protected:
  /// Runs the job with each call spoilt in turn. `judge` gets the error's message, if there was
  /// one.
  void spoil_each_call(int number, const std::function<void(const std::string&)>& judge) {
    const Held held = Held::now();
    int nth = 0;
    for (; !HasFailure(); ++nth) {
      trial_.reset();
      Fault fault(nth, number);
      std::string message;
      try {
        const FileLayer layer(std::ref(fault));
        trial_.run();
      } catch (const Error& error) {
        message = error.what();
      }
      if (fault.struck().empty()) break;
      SCOPED_TRACE(fmt::format("errno {} at call {}, {}", number, nth, fault.struck()));
      EXPECT_TRUE(held.is_all_that_is_held());
      judge(message);
    }
    EXPECT_GT(nth, number == short_count ? 2 : 40);
    RecordProperty(fmt::format("faults_{}", number), nth);
  }

  /// The job runs in a process that ends, with no unwinding, before each change in turn.
  void die_at_each_change() {
    int nth = 0;
    for (bool died = true; died && !HasFailure(); ++nth) {
      trial_.reset();
      const pid_t child = ::fork();
      if (child == 0) run_and_die(nth);
      int status = 0;
      ASSERT_EQ(::waitpid(child, &status, 0), child);
      died = status != 0;
      ASSERT_TRUE(WIFEXITED(status) && (!died || WEXITSTATUS(status) == 9));
      EXPECT_EQ(trial_.broken_promise(read_tree(trial_.root()), !died), "") << "at change " << nth;
    }
    EXPECT_GT(nth, 5);
    RecordProperty("deaths", nth - 1);
  }

  [[noreturn]] void run_and_die(int changes) const noexcept {
    const FileLayer killer([&](FileCall& call, const Next& next) {
      if (call.changes_files() && changes-- == 0) ::_exit(9);
      return next();
    });
    trial_.run();
    ::_exit(0);
  }

  Trial trial_{GetParam()};
};

TEST_P(EveryJob, ACallThatFailsIsReportedOrHarmlessAndLosesNothing) {
  for (const int number : {EIO, ENOSPC}) {
    int reported = 0;
    spoil_each_call(number, [&](const std::string& message) {
      if (!message.empty()) {
        ++reported;
        EXPECT_THAT(message, HasSubstr(std::generic_category().message(number)));
        EXPECT_THAT(message, testing::ContainsRegex(" /[^ ]+"));
      }
      EXPECT_EQ(trial_.broken_promise(read_tree(trial_.root()), message.empty()), "");
    });
    EXPECT_GT(reported, 20);
  }
}

TEST_P(EveryJob, AnInterruptedCallOrAShortCountChangesNothing) {
  for (const int number : {EINTR, short_count}) {
    spoil_each_call(number, [&](const std::string& message) {
      EXPECT_EQ(message, "");
      EXPECT_TRUE(trial_.is_finished_and_tidy());
    });
  }
}

TEST_P(EveryJob, DeathAtAnyCallLosesNothing) { die_at_each_change(); }

TEST_P(EveryJob, DeathLosesNothingAndLeavesNoLockWhereThereIsNoFlockAndNoLink) {
  const FileLayer locks = without_flock(ENOSYS);
  const FileLayer links = without_links();
  die_at_each_change();
}

TEST_P(EveryJob, OnNfsItGivesTheSameFiles) {
  const FileLayer mount = nfs();
  trial_.run();
  EXPECT_TRUE(trial_.is_finished_and_tidy()) << describe(read_tree(trial_.root()));
}

DiskHistory history_of(const Trial& trial) {
  DiskHistory history(trial.root());
  const FileLayer recorder = history.record();
  trial.run();
  return history;
}

/// Of all that a power cut could leave at any moment, were the syncs at `forgotten` left out.
std::string first_broken_promise(Trial& trial, const DiskHistory& history,
                                 const std::set<std::size_t>& forgotten = {}) {
  const std::size_t first = forgotten.empty() ? 0 : *forgotten.begin();
  for (std::size_t moment = first; moment <= history.steps(); ++moment) {
    for (const Tree& tree : history.cuts(moment, forgotten)) {
      const std::string broken = trial.broken_promise(tree, moment == history.steps());
      if (!broken.empty()) return fmt::format("after step {}, {}", moment, broken);
    }
  }
  return "";
}

TEST_P(EveryJob, APowerCutAtAnyMomentLosesNothingThoughWithoutSyncsItWould) {
  const DiskHistory history = history_of(trial_);
  ASSERT_TRUE(history.cuts(history.steps()).contains(read_tree(trial_.root())))
      << "the model has missed a call";
  EXPECT_EQ(first_broken_promise(trial_, history), "");
  RecordProperty("cuts", static_cast<int>(trial_.states_checked()));

  EXPECT_NE(first_broken_promise(trial_, history, history.syncs()), "");
}

INSTANTIATE_TEST_SUITE_P(Faults, EveryJob, testing::ValuesIn(jobs()),
                         testing::PrintToStringParamName());

/// Which of a job's syncs, counted from 0, could be left out with no harm to that one run.
std::vector<std::size_t> spare_syncs(std::string_view job, std::size_t count) {
  Trial trial(job_named(job));
  const DiskHistory history = history_of(trial);
  std::vector<std::size_t> spare;
  std::size_t number = 0;
  for (const std::size_t step : history.syncs()) {
    if (first_broken_promise(trial, history, {step}).empty()) spare.push_back(number);
    ++number;
  }
  EXPECT_EQ(number, count);
  return spare;
}

TEST(PowerCut, TheModelMissesEachSyncThatIsLeftOut) {
  EXPECT_THAT(spare_syncs("read_out", 3), testing::IsEmpty());
  // The last is for the sake of whatever is done to the folder next.
  EXPECT_THAT(spare_syncs("reshard_over", 12), testing::ElementsAre(11));
}

TEST(PowerCut, TheRecordOfAWriterThatDiedNeverInstallsTheNextOnesStage) {
  const Trial trial(job_named("reshard_over"));
  const std::string folder = trial.root() + "/data";
  DiskHistory history(trial.root());
  std::size_t death = 0;
  {
    const FileLayer recorder = history.record();
    {
      bool is_dead = false;
      const FileLayer killer([&](FileCall& call, const Next& next) {
        if (is_dead && call.name != "close") return failure(EIO);
        is_dead = is_dead || (call.name == "unlink" && call.path.ends_with("-commit"));
        return next();
      });
      EXPECT_THROW(trial.run(), Error);
    }
    death = history.steps();
    save(counting({8, 2}, 200), folder, {2, true, {1}});
  }
  for (std::size_t moment = death; moment <= history.steps(); ++moment) {
    for (const Tree& tree : history.cuts(moment)) {
      write_tree(trial.root(), tree);
      ASSERT_THAT(values_of(open(folder), 1), testing::AnyOf(values_of(counting({16}, 100), 1),
                                                             values_of(counting({16}, 200), 1)));
    }
  }
}

constexpr std::uint64_t rows_a_step = 3;

/// Appends the rows of two arrays in step, up to `last`, and tells of each commit that returns.
void write_steps(const std::string& folder, int last, const std::function<void()>& on_commit = {}) {
  Writer writer(folder, {.shard_bytes = 32, .append = true, .execution = {1}});
  for (int step = writer.state() == "{}" ? 0 : std::stoi(writer.state()); step < last; ++step) {
    writer.append(
        {{{"x", counting({rows_a_step, 2}, 6 * step)}, {"y", counting({rows_a_step}, 3 * step)}},
         "the batch"});
    writer.commit(std::to_string(step + 1));
    if (on_commit) on_commit();
  }
  writer.close({1});
}

/// How many steps a reader finds, in arrays that must agree and hold the right values.
std::uint64_t steps_in(const std::string& folder) {
  const auto arrays = open_set(folder, {.execution = {1}}).arrays({1});
  const std::uint64_t rows = arrays.at(0).spec().rows();
  EXPECT_EQ(values_of(arrays.at(0), 1), values_of(counting({rows, 2}), 1));
  EXPECT_EQ(values_of(arrays.at(1), 1), values_of(counting({rows}), 1));
  EXPECT_EQ(open(folder + "/y", {.execution = {1}}).spec().rows(), rows);
  EXPECT_EQ(rows % rows_a_step, 0U);
  return rows / rows_a_step;
}

TEST(PowerCut, NamedArraysAndTheirStateKeepEveryCommitThatReturned) {
  const Trial place(job_named("write"));
  const std::string folder = place.root() + "/run";
  write_steps(folder, 1);
  DiskHistory history(place.root());
  std::vector<std::size_t> returns;
  {
    const FileLayer recorder = history.record();
    write_steps(folder, 3, [&] { returns.push_back(history.steps()); });
  }
  std::set<std::pair<std::uint64_t, Tree>> states;
  for (std::size_t moment = 0; moment <= history.steps(); ++moment) {
    const auto returned = std::ranges::count_if(returns, [&](auto at) { return at <= moment; });
    for (const Tree& tree : history.cuts(moment)) states.emplace(1 + returned, tree);
  }
  EXPECT_GT(states.size(), 50U);
  for (const auto& [promised, tree] : states) {
    SCOPED_TRACE(describe(tree));
    write_tree(place.root(), tree);
    ASSERT_GE(steps_in(folder), promised);
    write_steps(folder, 3);
    ASSERT_EQ(steps_in(folder), 3U);
    const Tree left = read_tree(place.root());
    ASSERT_TRUE(left == visible_part(left)) << describe(left);
  }
}

TEST(PowerCut, ACorpusBuildKeepsEachBatchThatItHasFinished) {
  const TemporaryFolder root;
  const FileLayer quick = no_waiting();
  DiskHistory history(root.path());
  {
    const FileLayer recorder = history.record();
    job_named("corpus_build_resumed").prepare(root.path());
  }
  const corpus::Recipe recipe(corpus::RecipeOptions{.seed = 0, .length = 16, .series = 40});
  for (const Tree& tree : history.cuts(history.steps())) {
    write_tree(root.path(), tree);
    EXPECT_EQ(corpus::build(recipe, root / "data").series_resumed, 32U);
    EXPECT_TRUE(corpus::verify(root / "data", {.rows = corpus::VerifyOptions::all}).passed);
  }
}

TEST(WithoutLinks, ACorpusBuildWhoseCommitFailsKeepsItsRows) {
  const TemporaryFolder folder;
  const FileLayer mount = without_links();
  const corpus::Recipe recipe(corpus::RecipeOptions{.seed = 0, .length = 16, .series = 40});
  {
    const FileLayer full([](FileCall& call, const FileLayer::Next& next) {
      return call.path.ends_with(".shardwise-commit") && call.name == "rename" ? failure(ENOSPC)
                                                                               : next();
    });
    EXPECT_THAT([&] { corpus::build(recipe, folder.path()); }, fails_with("No space left"));
  }
  EXPECT_EQ(corpus::build(recipe, folder.path()).series_resumed, 40U);
  EXPECT_TRUE(corpus::verify(folder.path(), {.rows = corpus::VerifyOptions::all}).passed);
}

TEST(PowerCut, WhatCleanLeavesNeverLooksWhole) {
  const Trial trial(job_named("reshard_over"));
  const Tree whole = read_tree(trial.root());
  DiskHistory history(trial.root());
  const FileLayer recorder = history.record();
  clean(trial.root() + "/data", /*force=*/true);
  for (std::size_t moment = 0; moment <= history.steps(); ++moment) {
    for (const Tree& tree : history.cuts(moment)) {
      ASSERT_TRUE(!tree.contains("data/shard_0000.npy") || visible_part(tree) == whole)
          << describe(tree);
    }
  }
}

}  // namespace
}  // namespace shardwise::test
