#include "storage/remote/concurrently.hpp"

#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <future>
#include <system_error>
#include <utility>

#include "base/os/fork_safe_mutex.hpp"
#include "base/os/workers.hpp"

namespace shardwise::remote {
namespace {

/// Threads beyond the one that each caller has anyway.
class ExtraThreads {
 public:
  explicit ExtraThreads(std::size_t wanted) {
    constexpr std::size_t most_each = 15;
    constexpr std::size_t most_in_all = 32;
    const std::lock_guard lock(os::fork_safe_mutex<ExtraThreads>());
    // The child of a fork has none of its parent's.
    if (std::exchange(process_, ::getpid()) != ::getpid()) in_use_ = 0;
    count_ = static_cast<unsigned>(std::min({wanted, most_each, most_in_all - in_use_}));
    in_use_ += count_;
  }
  ExtraThreads(const ExtraThreads&) = delete;
  ExtraThreads& operator=(const ExtraThreads&) = delete;
  ~ExtraThreads() {
    const std::lock_guard lock(os::fork_safe_mutex<ExtraThreads>());
    in_use_ -= count_;
  }

  [[nodiscard]] unsigned count() const { return count_; }

 private:
  static inline pid_t process_ = 0;
  static inline std::size_t in_use_ = 0;
  unsigned count_;
};

struct Stopped {};

}  // namespace

void concurrently(std::size_t count, const std::function<void(std::size_t)>& task) {
  if (count == 0) return;
  const ExtraThreads extra(count - 1);
  std::atomic<bool> is_stopped = false;
  Execution execution;
  execution.threads = extra.count() + 1;
  execution.on_progress = [&](const Progress& /*progress*/) {
    if (is_stopped) throw Stopped{};
  };

  // A thread answers to one loop at a time. So this one stays with the outer loop, and passes on
  // its order to stop.
  std::future<void> inner;
  try {
    if (extra.count() > 0) {
      inner = std::async(std::launch::async, [&] { os::parallel_for(count, execution, {}, task); });
    }
  } catch (const std::system_error&) {  // NOLINT(bugprone-empty-catch): no thread is to be had
  }
  if (!inner.valid()) {
    for (std::size_t i = 0; i < count; ++i) task(i);
    return;
  }
  try {
    while (inner.wait_for(std::chrono::milliseconds(50)) != std::future_status::ready) {
      os::checkpoint();
    }
  } catch (...) {
    is_stopped = true;
    inner.wait();
    throw;
  }
  inner.get();
}

}  // namespace shardwise::remote
