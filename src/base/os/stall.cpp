#include "base/os/stall.hpp"

#include <sys/mman.h>
#include <sys/resource.h>

#include <utility>

#include "base/os/memory.hpp"

namespace shardwise::os {
namespace {

/// No storage answers sooner.
constexpr std::chrono::microseconds shortest_stall{15};

/// Shared by a thread's watches, so that an outer loop hears of what an inner one noticed.
struct StallRecord {
  long fetched = 0;
  std::uint64_t stalls = 0;
};
thread_local StallRecord stall_record;

}  // namespace

StallWatch::StallWatch()
    : last_look_(std::chrono::steady_clock::now()), stalls_before_(stall_record.stalls) {}

bool StallWatch::notices_stall() {
  if (has_noticed_) return false;
  const auto now = std::chrono::steady_clock::now();
  if (now - std::exchange(last_look_, now) < shortest_stall) return false;
  if (rusage usage{}; ::getrusage(RUSAGE_THREAD, &usage) == 0) {
    const long fetched = usage.ru_inblock + usage.ru_majflt;
    if (std::exchange(stall_record.fetched, fetched) != fetched) ++stall_record.stalls;
  }
  has_noticed_ = stall_record.stalls != stalls_before_;
  return has_noticed_;
}

void announce_pages(std::uintptr_t address, std::uint64_t size) {
  const std::uint64_t before = address % page_size();
  // NOLINTNEXTLINE(performance-no-int-to-ptr): a run may span neighbouring mappings
  ::madvise(reinterpret_cast<void*>(address - before), before + size, MADV_WILLNEED);
}

}  // namespace shardwise::os
