#include "os/publication.hpp"

#include <sys/wait.h>
#include <unistd.h>

#include <cerrno>

#include "file_faults.hpp"
#include "format/shard_names.hpp"
#include "support.hpp"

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
    EXPECT_THAT(values_of(open_all(paths, {.execution = {1}}), 1), AnyOf(old_values_, new_values_));
  }

  void expect_that_the_next_writer_tidies_up() const {
    save_old();
    EXPECT_EQ(stored(), old_values_);
    EXPECT_THAT(entries_of(folder_.path()),
                ElementsAre("_shardwise.json", "notes.txt", "shard_0000.npy", "shard_0001.npy",
                            "shard_0002.npy"));
  }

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
  const FileFaults observer([&](std::string_view) {
    FileFaults::unobserved([&] {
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

TEST_F(Overwrite, AWriterKilledAtAnyCallLeavesOneVersionWhole) {
  save_old();
  int deaths = 0;
  for (bool died = true; died; ++deaths) {
    const pid_t child = ::fork();
    if (child == 0) {
      int calls = 0;
      const FileFaults killer([&](std::string_view) {
        if (calls++ == deaths) ::_exit(9);
        return 0;
      });
      save_new();
      ::_exit(0);
    }
    int status = 0;
    ASSERT_EQ(::waitpid(child, &status, 0), child);
    ASSERT_TRUE(WIFEXITED(status));
    died = WEXITSTATUS(status) == 9;
    EXPECT_THAT(stored(), AnyOf(old_values_, new_values_)) << "at call " << deaths;
    expect_no_mixture_that_looks_whole();
    expect_that_the_next_writer_tidies_up();
  }
  EXPECT_GT(deaths, 30);
}

TEST_F(Overwrite, AnyCallThatFailsIsReportedAndLosesNothing) {
  save_old();
  int errors = 0;
  for (int failing = 0, calls = 1; calls > failing - 1; ++failing) {
    calls = 0;
    try {
      const FileFaults faults([&](std::string_view) { return calls++ == failing ? ENOSPC : 0; });
      save_new();
      FileFaults::unobserved([&] { EXPECT_EQ(stored(), new_values_); });
    } catch (const Error& error) {
      ++errors;
      EXPECT_EQ(error.error_number(), ENOSPC) << error.what();
      EXPECT_THAT(error.what(), testing::HasSubstr(folder_.path()));
    }
    EXPECT_THAT(stored(), AnyOf(old_values_, new_values_));
    expect_that_the_next_writer_tidies_up();
  }
  EXPECT_GT(errors, 30);
}

TEST_F(Overwrite, AReaderThatACommitOvertakesGetsOneVersionOrAnError) {
  int errors = 0;
  for (int overtaken = 0, calls = 1; calls >= overtaken; ++overtaken) {
    save_old();
    calls = 0;
    const FileFaults writer([&](std::string_view) {
      if (calls++ == overtaken) FileFaults::unobserved([&] { save_new(); });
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

TEST_F(Overwrite, ASecondWriterIsRefused) {
  const os::Publication first(folder_.path());
  EXPECT_THAT([&] { save_new(); }, fails_with("is being written by another process"));
  EXPECT_THAT([&] { clean(folder_.path()); }, fails_with("is being written by another process"));
}

TEST(Publication, AFailedFirstSaveLeavesNoFolder) {
  const TemporaryFolder root;
  const FileFaults full([](std::string_view call) { return call == "pwrite" ? ENOSPC : 0; });
  EXPECT_THAT([&] { save(counting({8}), root / "a/b"); }, fails_with("No space left on device"));
  EXPECT_THAT(entries_of(root.path()), testing::IsEmpty());
}

TEST(Files, ShortCountsAndInterruptionsChangeNothing) {
  const TemporaryFolder folder;
  const Array array = counting({500, 7});
  int calls = 0;
  const FileFaults faults([&](std::string_view) { return calls++ % 3 == 0 ? EINTR : 0; }, 333);
  save(array, folder.path(), {.num_shards = 3});
  EXPECT_EQ(values_of(open(folder.path())), values_of(array));
  EXPECT_GT(calls, 200);
}

TEST(Files, AShardThatShrinksDuringTheReadIsAnErrorWithBothSizes) {
  const TemporaryFolder folder;
  save(counting({1024}), folder.path());
  const Array array = open(folder.path());
  int reads = 0;
  const FileFaults faults(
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
