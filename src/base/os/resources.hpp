#pragma once

#include <cstdint>
#include <string>

namespace shardwise::os {

/// The CPUs that this process may use: its affinity mask, within its cgroup's quota.
unsigned usable_cpus();

struct MemoryRoom {
  std::uint64_t bytes;
  bool set_by_cgroup;
};

/// The most that a new allocation could get, if every cache gave way. `root` is where /proc and
/// /sys are found.
MemoryRoom memory_room(const std::string& root = "");

/// How many more memory mappings the system lets this process make.
std::uint64_t mappings_left();

}  // namespace shardwise::os
