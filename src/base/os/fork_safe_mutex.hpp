#pragma once

#include <pthread.h>

#include <mutex>

namespace shardwise::os {

/// One process-wide mutex for each `Owner`, for short critical sections on shared objects. It is
/// held across a fork, so a child never inherits it locked by a thread that is gone.
template <class Owner>
std::mutex& fork_safe_mutex() {
  static std::mutex mutex;
  [[maybe_unused]] static const int registered =
      ::pthread_atfork([] { mutex.lock(); }, [] { mutex.unlock(); }, [] { mutex.unlock(); });
  return mutex;
}

}  // namespace shardwise::os
