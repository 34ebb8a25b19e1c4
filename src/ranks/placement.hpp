#pragma once

#include <bitset>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace shardwise::ranks {

struct Launch {
  std::uint64_t rank;
  std::uint64_t size;
};

/// What `mpirun` or `srun` says of this process in its environment, if it started several.
std::optional<Launch> launch();

/// Where a rank runs.
struct RankCpus {
  std::string host;
  /// Its affinity mask.
  std::bitset<1024> cpus;
  /// How many it may keep busy, which a cgroup may make fewer.
  unsigned usable = 1;
};

struct Placement {
  unsigned threads = 1;
  /// Among the ranks of its machine.
  unsigned position = 0;
};

RankCpus own_cpus();

/// Ranks share out the CPUs that they have in common. So a mask that the launcher has already
/// divided is not divided again.
std::vector<Placement> place(const std::vector<RankCpus>& all);

}  // namespace shardwise::ranks
