#include "base/os/publication.hpp"

#include <fmt/core.h>

#include <atomic>
#include <cerrno>
#include <filesystem>

#include "formats/shard_names.hpp"
#include "network_mounts.hpp"
#include "support.hpp"
#include "tools/sweep/engine.hpp"

namespace shardwise::test {
namespace {

using testing::AnyOf;
using testing::ElementsAre;

class Overwrite : public testing::Test {
 protected:
  Overwrite() { os::write_new_file(folder_ / "notes.txt", "mine"); }

  void save_old() const { save(old_, folder_.path(), {3, true, {1}}); }
  void save_new() const { save(new_, folder_.path(), {2, true, {1}}); }
  [[nodiscard]] auto stored() const {
    return values_of(open(folder_.path(), {.execution = {1}}), 1);
  }

  /// As another program sees the folder: by the files' names alone.
  void expect_no_mixture_that_looks_whole() const {
    if (!os::status(folder_ / key_shard_name)) return;
    std::vector<std::string> paths;
    for (const auto& name : shards_among(os::list_files(folder_.path())))
      paths.push_back(folder_ / name);
    const Array by_name = open_all(paths, {.execution = {1}, .verify = false});
    EXPECT_THAT(values_of(by_name, 1), AnyOf(old_values_, new_values_));
  }

  FileLayer no_waiting_ = no_waiting();
  TemporaryFolder folder_;
  Array old_ = counting({30, 4});
  Array new_ = counting({20, 4}, 1000);
  std::vector<std::int32_t> old_values_ = values_of(old_);
  std::vector<std::int32_t> new_values_ = values_of(new_);
};

TEST_F(Overwrite, ReadersSeeTheOldDataAndThenTheNewAtEveryStep) {
  save_old();
  int old_seen = 0;
  int new_seen = 0;
  const FileLayer observer = file_faults([&](std::string_view) {
    FileLayer::unobserved([&] {
      const auto values = stored();
      EXPECT_EQ(values, new_seen > 0 || values != old_values_ ? new_values_ : old_values_);
      ++(values == old_values_ ? old_seen : new_seen);
      expect_no_mixture_that_looks_whole();
    });
    return 0;
  });
  save_new();
  EXPECT_GT(old_seen, 10);
  EXPECT_GT(new_seen, 10);
}

TEST_F(Overwrite, AReaderThatACommitOvertakesGetsOneVersionOrAnError) {
  int errors = 0;
  for (int overtaken = 0, calls = 1; calls >= overtaken; ++overtaken) {
    save_old();
    calls = 0;
    const FileLayer writer = file_faults([&](std::string_view) {
      if (calls++ == overtaken) FileLayer::unobserved([&] { save_new(); });
      return 0;
    });
    try {
      EXPECT_THAT(stored(), AnyOf(old_values_, new_values_));
    } catch (const Error& error) {
      ++errors;
      EXPECT_THAT(error.what(), testing::HasSubstr("after it was opened"));
    }
  }
  EXPECT_GT(errors, 0);
}

TEST_F(Overwrite, AReaderThatAnotherMachineOvertakesOnNfsGetsOneVersionOrAnError) {
  int stale = 0;
  for (int overtaken = 0, calls = 1; calls >= overtaken; ++overtaken) {
    save_old();
    calls = 0;
    const FileLayer mount = nfs();
    const FileLayer writer = file_faults([&](std::string_view) {
      if (calls++ == overtaken) FileLayer::unobserved([&] { save_new(); });
      return 0;
    });
    try {
      EXPECT_THAT(stored(), AnyOf(old_values_, new_values_));
    } catch (const Error& error) {
      stale += error.error_number() == ESTALE ? 1 : 0;
      EXPECT_THAT(error.what(), testing::ContainsRegex("after it was opened|may have replaced it"));
    }
  }
  EXPECT_GT(stale, 0);
}

TEST_F(Overwrite, AReaderIsNotFooledByACoarseClockAndReusedInodes) {
  const FileLayer mount = with_coarse_identities(std::chrono::milliseconds(100));
  const std::vector<std::function<void(std::int32_t, const std::string&)>> writers{
      [](auto first, auto& path) {
        save(counting({8}, first), path, {2, true, {1}});
      },
      [](auto first, auto& path) { write_npy(counting({8}, first), path); }};
  int name = 0;
  for (const auto& write : writers) {
    for (int attempt = 0; attempt < 2; ++attempt) {  // The clock may tick by itself during one.
      const std::string path = folder_ / fmt::format("{}.data", name++);
      write(0, path);
      const Array first = open(path);
      write(100, path);
      write(200, path);
      EXPECT_THAT([&] { load(first); }, fails_with("it has been written to"));
    }
  }
}

TEST_F(Overwrite, OnNfsAStagedFileThatIsStillOpenDoesNotStopTheNextWriter) {
  const FileLayer mount = nfs();
  os::make_folders(folder_ / ".shardwise-stage");
  {
    const auto held = os::File::create(folder_ / ".shardwise-stage/shard_0000.npy");
    save_old();
    save_new();
    EXPECT_EQ(stored(), new_values_);
  }
  save_new();
  EXPECT_THAT(entries_of(folder_.path()),
              ElementsAre("_shardwise.json", "notes.txt", "shard_0000.npy", "shard_0001.npy"));
}

TEST_F(Overwrite, ASecondWriterIsRefused) {
  const os::Publication first(folder_.path());
  EXPECT_THAT([&] { save_new(); }, fails_with("is being written by another process"));
  EXPECT_THAT([&] { clean(folder_.path()); }, fails_with("is being written by another process"));
}

namespace fs = std::filesystem;

constexpr auto owner_only = fs::perms::owner_read | fs::perms::owner_write;

bool others_may(fs::perms rights, const fs::path& path) {
  return (fs::status(path).permissions() & rights) != fs::perms::none;
}

/// The files with array data in them that anyone but the owner could read.
std::vector<std::string> exposed_arrays(const std::string& root) {
  std::vector<std::string> exposed;
  for (const auto& entry : fs::recursive_directory_iterator(root)) {
    const fs::path above = entry.path().parent_path();
    if (entry.path().filename().string().find(".npy") != std::string::npos &&
        others_may(fs::perms::group_read | fs::perms::others_read, entry) &&
        (above == root || others_may(fs::perms::group_exec | fs::perms::others_exec, above))) {
      exposed.push_back(entry.path());
    }
  }
  return exposed;
}

TEST_F(Overwrite, WhatReplacesPrivateFilesIsPrivateAtEveryStep) {
  const mode_t mask = ::umask(022);
  save_old();
  write_npy(old_, folder_ / "one.npy");
  EXPECT_THAT(exposed_arrays(folder_.path()), testing::SizeIs(4));
  for (const auto& name : entries_of(folder_.path())) fs::permissions(folder_ / name, owner_only);
  {
    const FileLayer observer = file_faults([&](std::string_view call) {
      EXPECT_THAT(exposed_arrays(folder_.path()), testing::IsEmpty()) << call;
      return 0;
    });
    save(new_, folder_.path(), {16, true, {1}});
    os::PendingFile(folder_ / "one.npy").commit_text("new");
  }
  EXPECT_THAT(entries_of(folder_.path()), testing::SizeIs(19));
  for (const auto& name : entries_of(folder_.path()))
    EXPECT_EQ(fs::status(folder_ / name).permissions(), owner_only) << name;
  ::umask(mask);
}

TEST_F(Overwrite, OthersCanFollowTheRecordIntoAStageThatWasClosed) {
  save_old();
  fs::permissions(folder_ / "notes.txt", owner_only);
  int seen = 0;
  const FileLayer observer = file_faults([&](std::string_view) {
    if (!fs::exists(folder_ / ".shardwise-commit")) return 0;
    EXPECT_TRUE(others_may(fs::perms::others_exec, folder_ / ".shardwise-stage"));
    ++seen;
    return 0;
  });
  save_new();
  EXPECT_GT(seen, 10);
}

TEST_F(Overwrite, ItWorksWhereModesCannotBeSet) {
  save_old();
  fs::permissions(folder_ / key_shard_name, owner_only);
  const FileLayer mount =
      file_faults([](std::string_view call) { return call == "fchmod" ? EPERM : 0; });
  save_new();
  EXPECT_EQ(stored(), new_values_);
}

/// Cancelled by the last sync before a commit, at which no progress is due.
class LateCancel : public Overwrite {
 protected:
  [[nodiscard]] FileLayer cancel_at_sync_of(std::string ending) {
    return FileLayer([this, ending = std::move(ending)](FileCall& call, const auto& next) {
      is_cancelled_ = is_cancelled_ || (call.name == "fsync" && call.path.ends_with(ending));
      return next();
    });
  }

  std::atomic<bool> is_cancelled_ = false;
  Execution execution_{1, [this](const Progress& /*progress*/) {
                         if (is_cancelled_) throw Error(ErrorKind::io, "cancelled");
                       }};
};

TEST_F(LateCancel, KeepsTheOldFolder) {
  save_old();
  const auto before = entries_of(folder_.path());
  const FileLayer signal = cancel_at_sync_of(".shardwise-stage");
  EXPECT_THAT([&] { save(new_, folder_.path(), {2, true, execution_}); }, fails_with("cancelled"));
  EXPECT_EQ(stored(), old_values_);
  EXPECT_EQ(entries_of(folder_.path()), before);
}

TEST_F(LateCancel, KeepsTheOldFile) {
  const FileLayer signal = cancel_at_sync_of(".partial");
  EXPECT_THAT([&] { os::PendingFile(folder_ / "notes.txt").commit_text("new", execution_); },
              fails_with("cancelled"));
  EXPECT_EQ(os::read_file(folder_ / "notes.txt"), "mine");
  EXPECT_THAT(entries_of(folder_.path()), ElementsAre("notes.txt"));
}

TEST(PendingFile, ALinkToNothingIsRefusedBeforeAnyWork) {
  const TemporaryFolder folder;
  fs::create_symlink("gone", folder / "link");
  EXPECT_THAT([&] { const os::PendingFile file(folder / "link", os::IfExists::refuse); },
              fails_with("exists already"));
}

TEST(Publication, AFailedFirstSaveLeavesNoFolder) {
  const TemporaryFolder root;
  const FileLayer full =
      file_faults([](std::string_view call) { return call == "pwrite" ? ENOSPC : 0; });
  EXPECT_THAT([&] { save(counting({8}), root / "a/b"); }, fails_with("No space left on device"));
  EXPECT_THAT(entries_of(root.path()), testing::IsEmpty());
}

TEST(PendingFile, ClearsWhatADeadWriterLeftAndSparesALiveOne) {
  for (const bool has_flock : {true, false}) {
    const TemporaryFolder folder;
    const FileLayer mount = has_flock ? no_waiting() : without_flock(ENOSYS);
    {
      os::PendingFile live(folder / "live");
      os::write_new_file(live.staged(), "text");
      os::write_new_file(folder / ".shardwise-pending-0123456789abcdef-dead", "");
      os::write_new_file(folder / ".shardwise-backup", "");
      os::PendingFile(folder / "next").commit_text("");
      live.commit();
    }
    EXPECT_THAT(entries_of(folder.path()), ElementsAre(".shardwise-backup", "live", "next"));
    EXPECT_EQ(os::read_file(folder / "live"), "text");
  }
}

TEST(PendingFile, OnNfsItsOwnRepeatedLinkIsNotTakenForARival) {
  const TemporaryFolder folder;
  const FileLayer mount = nfs();
  os::PendingFile(folder / "report", os::IfExists::refuse).commit_text("text");
  EXPECT_EQ(os::read_file(folder / "report"), "text");
}

TEST(PendingFile, TheLongestNameWorks) {
  const TemporaryFolder folder;
  os::PendingFile(folder / std::string(255, 'n')).commit_text("text");
  EXPECT_THAT(entries_of(folder.path()), ElementsAre(std::string(255, 'n')));
}

TEST(Files, ARenameOfAMissingFileFailsEvenIfTheNewNameExists) {
  const TemporaryFolder folder;
  os::write_new_file(folder / "new", "");
  EXPECT_THAT([&] { os::rename(folder / "old", folder / "new"); }, fails_with("No such file"));
}

TEST(Sweep, WhatAPreparationWroteIsSyncedBeforeTheJournalSaysThatItIsPrepared) {
  const TemporaryFolder folder;
  ::setenv("SHARDWISE_LOCK_DIR", folder.path().c_str(), 1);  // NOLINT(concurrency-mt-unsafe)
  const auto steps = [](const sweep::Paths& paths) {
    return sweep::Steps{
        .prepare = {paths.executable, "-c", R"(mkdir "$0/built"; echo > "$0/built/it")", paths.own},
        .measure = {paths.executable, "-c", ":"}};
  };
  const sweep::Cohort cohort{.workload = "run",
                             .cases = {{.name = "control", .steps = steps}},
                             .protocol = {.warmup = 0, .rounds = 1},
                             .executable = "/bin/sh"};
  std::vector<std::string> synced;
  bool is_journalled = false;
  const FileLayer observer([&](FileCall& call, const FileLayer::Next& next) {
    if (call.name == "pwrite" && call.path.ends_with("journal.jsonl")) is_journalled = true;
    if (call.name == "fsync" && !is_journalled) synced.emplace_back(os::file_name(call.path));
    return next();
  });
  EXPECT_TRUE(sweep::run_sweep(cohort, {.output = folder / "out"}).passed);
  EXPECT_THAT(synced, testing::IsSupersetOf({"it", "built", "000-control", "cases", "out"}));
}

TEST(Files, AGlobDoesNotPassOverAFolderThatItMayNotSearch) {
  const TemporaryFolder root;
  save(counting({4}), root / "ours");
  save(counting({4}), root / "theirs");
  const FileLayer refusing([](FileCall& call, const FileLayer::Next& next) {
    return call.path.find("/theirs/") != std::string::npos ? failure(EACCES) : next();
  });
  EXPECT_THAT([&] { open(root / "*/shard_0000.npy"); }, fails_with("Permission denied"));
}

TEST(Files, ShortCountsAndInterruptionsChangeNothing) {
  const TemporaryFolder folder;
  const Array array = counting({500, 7});
  int calls = 0;
  const FileLayer faults =
      file_faults([&](std::string_view) { return calls++ % 3 == 0 ? EINTR : 0; }, 333);
  save(array, folder.path(), {.num_shards = 3});
  EXPECT_EQ(values_of(open(folder.path())), values_of(array));
  EXPECT_GT(calls, 200);
}

TEST(Files, AShardThatShrinksDuringTheReadIsAnErrorWithBothSizes) {
  const TemporaryFolder folder;
  save(counting({1024}), folder.path());
  const Array array = open(folder.path());
  int reads = 0;
  const FileLayer faults = file_faults(
      [&](std::string_view call) {
        if (call == "pread" && ++reads == 2)
          std::filesystem::resize_file(folder / key_shard_name, 6000);
        return 0;
      },
      1000);
  EXPECT_THAT([&] { load(array); }, fails_with("it had 8192 bytes, and now has 6000"));
}

}  // namespace
}  // namespace shardwise::test
