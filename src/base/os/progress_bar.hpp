#pragma once

#include <chrono>
#include <string>

#include "shardwise/execution.hpp"

namespace shardwise::os {

/// Draws progress on standard error, if that is a terminal and the work is not over in a moment.
class ProgressBar {
 public:
  ProgressBar();
  ProgressBar(const ProgressBar&) = delete;
  ProgressBar& operator=(const ProgressBar&) = delete;
  /// Erases the bar.
  ~ProgressBar();

  void operator()(const Progress& progress);

 private:
  using Clock = std::chrono::steady_clock;

  bool on_terminal_;
  bool drawn_ = false;
  Clock::time_point created_ = Clock::now();
  std::string stage_;
  Clock::time_point stage_start_;
  std::uint64_t done_at_stage_start_ = 0;
};

}  // namespace shardwise::os
