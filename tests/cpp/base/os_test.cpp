#include <atomic>
#include <thread>

#include "base/arithmetic.hpp"
#include "base/os/resources.hpp"
#include "base/os/workers.hpp"
#include "support.hpp"

namespace shardwise::test {
namespace {

using namespace std::chrono_literals;

TEST(Workers, RunEveryTaskOnce) {
  std::vector<std::atomic<int>> runs(1000);
  os::parallel_for(runs.size(), {7}, {},
                   [&](std::size_t number, const Task& /*task*/) { ++runs[number]; });
  for (const auto& count : runs) EXPECT_EQ(count.load(), 1);
}

TEST(Workers, ThrowTheErrorOfTheLowestTaskHoweverLateItComes) {
  const auto task = [](std::size_t index, const Task& own) {
    if (index == 1) std::this_thread::sleep_for(30ms);
    own.checkpoint();
    if (index >= 1) fail("task {}", index);
  };
  EXPECT_THAT([&] { os::parallel_for(50, {4}, {}, task); }, fails_with("task 1"));
}

TEST(Workers, ALoopWithinATaskStopsWithItAndReadsAsItDoes) {
  const Execution outer{
      2, [](const Progress&) { fail("cancelled."); }, {.read_method = ReadMethod::mmap}};
  const auto endless = [](std::size_t /*index*/, const Task& task) {
    EXPECT_EQ(task.read_method(), ReadMethod::mmap);
    for (;; std::this_thread::sleep_for(1ms)) task.checkpoint();
  };
  const auto nest = [&](std::size_t /*index*/, const Task& task) {
    os::parallel_for(3, {3}, {}, endless, task);
  };
  EXPECT_THAT([&] { os::parallel_for(2, outer, {}, nest); }, fails_with("cancelled"));
}

TEST(Workers, AnInnerLoopReportsForTheOuterAndItsCancellingStopsBoth) {
  const Execution execution{3, [](const Progress& now) { fail("cancelled in {}.", now.stage); }};
  const auto nest = [&](const Task& outer) {
    const auto endless = [&](std::size_t /*index*/, const Task& /*inner*/) {
      for (;; std::this_thread::sleep_for(1ms)) outer.checkpoint();
    };
    os::for_each_file(3, execution, "inner", endless, outer);
  };
  EXPECT_THAT([&] { os::as_task(execution, "outer", nest); }, fails_with("cancelled in inner"));
}

TEST(Workers, StopWhenTheCallbackThrowsAndAreJoinedFirst) {
  struct Cancelled {};
  std::atomic<int> running = 0;
  const auto caller = std::this_thread::get_id();
  const Execution execution{4, [&](const Progress& progress) {
                              EXPECT_EQ(std::this_thread::get_id(), caller);
                              if (progress.done > 0) throw Cancelled{};
                            }};
  const auto endless = [&](std::size_t /*index*/, const Task& task) {
    ++running;
    const std::shared_ptr<void> leave(nullptr, [&](void*) { --running; });
    for (;; std::this_thread::sleep_for(1ms)) task.checkpoint(1);
  };
  EXPECT_THROW(os::parallel_for(100, execution, {}, endless), Cancelled);
  EXPECT_EQ(running, 0);
}

class MemoryRoom : public testing::Test {
 protected:
  MemoryRoom() {
    put("proc/meminfo",
        "MemTotal:  8388608 kB\nMemFree: 1 kB\nSwapFree: 0 kB\nAnonPages: 1048576 kB\n"
        "Shmem:  1048576 kB\nShmemHugePages: 5 kB\n");
  }
  void put(const std::string& path, std::string_view text) const {
    os::make_folders(os::parent(root_ / path));
    os::write_new_file(root_ / path, text);
  }
  TemporaryFolder root_;
};

TEST_F(MemoryRoom, IsTheMachinesLessWhatCannotBeReclaimed) {
  EXPECT_EQ(os::memory_room(root_.path()).bytes, 6 * GiB);
  EXPECT_FALSE(os::memory_room(root_.path()).set_by_cgroup);
}

TEST_F(MemoryRoom, FollowsTheTightestCgroupAbove) {
  put("proc/self/cgroup", "0::/job/step\n");
  put("sys/fs/cgroup/job/step/memory.max", "max\n");
  put("sys/fs/cgroup/job/memory.max", "1000\n");
  put("sys/fs/cgroup/job/memory.stat", "anon_thp 7\nanon 300\nfile 600\n");
  EXPECT_EQ(os::memory_room(root_.path()).bytes, 700);
  EXPECT_TRUE(os::memory_room(root_.path()).set_by_cgroup);
}

TEST_F(MemoryRoom, FollowsVersion1Too) {
  put("proc/self/cgroup", "5:cpu,cpuacct:/\n4:memory:/job\n0::/\n");
  put("sys/fs/cgroup/memory/job/memory.limit_in_bytes", "5000\n");
  put("sys/fs/cgroup/memory/job/memory.stat", "rss 1\ntotal_rss 1000\n");
  EXPECT_EQ(os::memory_room(root_.path()).bytes, 4000);
}

}  // namespace
}  // namespace shardwise::test
