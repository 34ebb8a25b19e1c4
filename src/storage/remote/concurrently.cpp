#include "storage/remote/concurrently.hpp"

#include <unistd.h>

#include <algorithm>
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

}  // namespace

void concurrently(std::size_t count, const os::Work& work, const Task& parent) {
  if (count == 0) return;
  const ExtraThreads extra(count - 1);
  os::parallel_for(count, {extra.count() + 1}, {}, work, parent);
}

}  // namespace shardwise::remote
