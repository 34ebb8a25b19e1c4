#pragma once

#include <chrono>
#include <cstdint>

namespace shardwise::os {

/// Notices that a loop of small reads has missed the page cache, so that it can announce the rest
/// of them. It works for mappings too. While reads are quick it only looks at the clock.
class StallWatch {
 public:
  StallWatch();

  /// True, once only, when this thread has been slow and has fetched something from storage.
  [[nodiscard]] bool notices_stall();

 private:
  std::chrono::steady_clock::time_point last_look_;
  std::uint64_t stalls_before_;
  bool has_noticed_ = false;
};

/// Asks the kernel to start fetching part of a mapped file, and does not wait for it.
void announce_pages(std::uintptr_t address, std::uint64_t size);

}  // namespace shardwise::os
