#pragma once

#include <array>
#include <csignal>
#include <mutex>

namespace shardwise::os {

/// Puts the program's signal handlers back after a call into a library that replaces them. PoCL's
/// compiler does, and would swallow the SIGUSR1 with which a scheduler asks for a checkpoint.
class SignalKeeper {
 public:
  SignalKeeper() {
    for (std::size_t i = 0; i < signals.size(); ++i) ::sigaction(signals[i], nullptr, &saved_[i]);
  }
  SignalKeeper(const SignalKeeper&) = delete;
  SignalKeeper& operator=(const SignalKeeper&) = delete;
  ~SignalKeeper() {
    for (std::size_t i = 0; i < signals.size(); ++i) ::sigaction(signals[i], &saved_[i], nullptr);
  }

 private:
  /// Not SIGFPE, which PoCL needs for its kernels.
  static constexpr std::array signals{SIGHUP,  SIGINT,  SIGQUIT, SIGTERM, SIGUSR1,
                                      SIGUSR2, SIGPIPE, SIGXCPU, SIGXFSZ, SIGABRT,
                                      SIGBUS,  SIGILL,  SIGSEGV, SIGSYS,  SIGTRAP};
  /// One at a time, or a second would save what the first is about to undo.
  static inline std::mutex turn;

  std::lock_guard<std::mutex> lock_{turn};
  std::array<struct sigaction, signals.size()> saved_{};
};

}  // namespace shardwise::os
