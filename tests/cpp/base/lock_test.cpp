#include "base/os/lock.hpp"

#include <fcntl.h>

#include <array>
#include <atomic>
#include <cerrno>
#include <thread>

#include "network_mounts.hpp"
#include "support.hpp"

namespace shardwise::test {
namespace {

using LockKind = os::Lock::Kind;

struct Mount {
  std::string name;
  std::function<FileLayer(const std::string& scratch)> model;

  friend std::ostream& operator<<(std::ostream& out, const Mount& mount) {
    return out << mount.name;
  }
};

class LockOn : public testing::TestWithParam<Mount> {
 protected:
  TemporaryFolder scratch_;
  TemporaryFolder folder_;
  std::string path_ = folder_ / "lock";
  FileLayer mount_ = GetParam().model(scratch_ / "mounts");
};

TEST_P(LockOn, OneHolderAtATime) {
  for (const LockKind kind : {LockKind::shared, LockKind::lasting, LockKind::passing}) {
    os::Lock first(path_, kind);
    os::Lock second(path_, kind);
    EXPECT_TRUE(first.try_take());
    EXPECT_FALSE(second.try_take());
    first.release();
    EXPECT_TRUE(second.try_take());
    EXPECT_FALSE(first.try_take());
  }
  EXPECT_THAT(entries_of(folder_.path()), testing::IsEmpty());
}

TEST_P(LockOn, ThreadsThatRaceNeverHoldItTogether) {
  std::atomic<int> holders = 0;
  std::atomic<int> turns = 0;
  const auto contend = [&] {
    while (turns < 30) {
      os::Lock lock(path_, LockKind::passing);
      if (!lock.try_take()) continue;
      EXPECT_EQ(++holders, 1);
      EXPECT_TRUE(os::status(folder_.path()));  // A call, so that others get in between.
      std::this_thread::yield();
      ++turns;
      --holders;
    }
  };
  const std::array threads{std::jthread(contend), std::jthread(contend), std::jthread(contend)};
}

INSTANTIATE_TEST_SUITE_P(
    Mounts, LockOn,
    testing::Values(Mount{"a_local_disk", [](auto&) { return no_waiting(); }},
                    Mount{"nfs", [](auto&) { return nfs(); }},
                    Mount{"nfs_nolock",
                          [](auto& table) { return with_local_flock("local_lock=all", table); }},
                    Mount{"lustre_noflock", [](auto&) { return without_flock(ENOSYS); }},
                    Mount{"lustre_localflock",
                          [](auto& table) { return with_local_flock("localflock", table); }}),
    testing::PrintToStringParamName());

TEST(Lock, AClaimFromAnotherMachineIsNeverBrokenAndTheErrorNamesIt) {
  const TemporaryFolder folder;
  const FileLayer mount = without_flock(ENOSYS);
  // No process here has that number.
  const std::string claim = folder / ".shardwise-lock@node7@its-boot@2000000000@0123456789abcdef";
  os::write_new_file(claim, "");
  EXPECT_THAT([&] { save(counting({4}), folder.path()); }, fails_with("remove it: " + claim));
  os::remove_file(claim);
  save(counting({4}), folder.path());
  EXPECT_THAT(entries_of(folder.path()), testing::ElementsAre("_shardwise.json", "shard_0000.npy"));
}

TEST(Lock, ALockServiceThatIsDownLetsNobodyPastTheHolder) {
  const TemporaryFolder folder;
  os::Lock holder(folder / "lock", LockKind::passing);
  ASSERT_TRUE(holder.try_take());
  const FileLayer mount = without_flock(ENOLCK);
  EXPECT_THAT([&] { return os::Lock(folder / "lock", LockKind::passing).try_take(); },
              fails_with("start the lock service"));
}

TEST(Lock, OneWhoseFileTheLastHolderRemovesMeanwhileIsTakenAgain) {
  for (const bool is_nfs : {false, true}) {
    const TemporaryFolder folder;
    const FileLayer mount = is_nfs ? nfs() : no_waiting();
    bool is_removed = false;
    const FileLayer last_holder = file_faults([&](std::string_view call) {
      if (call == "flock" && !std::exchange(is_removed, true)) os::remove_file(folder / "lock");
      return 0;
    });
    os::Lock lock(folder / "lock", LockKind::passing);
    EXPECT_TRUE(lock.try_take());
    EXPECT_FALSE(os::Lock(folder / "lock", LockKind::passing).try_take());
  }
}

TEST(Lock, ASharedOneThatWeMayOnlyReadStillWorks) {
  const TemporaryFolder folder;
  os::write_new_file(folder / "lock", "");
  const FileLayer not_ours([](FileCall& call, const FileLayer::Next& next) {
    return call.name == "open" && (call.flags & O_ACCMODE) != O_RDONLY ? failure(EACCES) : next();
  });
  os::Lock lock(folder / "lock", LockKind::shared);
  EXPECT_TRUE(lock.try_take());
  EXPECT_FALSE(os::Lock(folder / "lock", LockKind::shared).try_take());
}

}  // namespace
}  // namespace shardwise::test
