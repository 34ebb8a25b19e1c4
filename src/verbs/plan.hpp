#pragma once

#include <cstdint>
#include <vector>

#include "array/array_impl.hpp"
#include "shardwise/execution.hpp"

// Planning is pure: sizes in, tasks out, and no I/O.

namespace shardwise {

/// A task is the range that one worker goes through in order, a tile at a time.
struct Plan {
  std::vector<ElementRange> tasks{};
  /// In elements. Tiles are cut at its multiples.
  std::uint64_t tile = 1;
};

struct TileLimits {
  /// The size that suits the verb.
  std::uint64_t preferred_bytes;
  /// For an array that wants larger reads.
  std::uint64_t largest_bytes;
};

/// Tiles follow the processors, not the files: one may span many shards, and one shard may have
/// many. Only a range that cannot seek is kept within one task. The tasks are arranged for
/// `os::parallel_for`, which gives each thread a run of the list. Of the settings, the task size
/// and the order count.
Plan plan_tiles(const ArraySpec& spec, const Access& access, unsigned threads, TileLimits limits,
                const LoadSettings& settings = {});

/// What suits two arrays of one shape that are read in step.
Access combine(const Access& a, const Access& b);

/// Rows for each of `shards` files, as even as they can be while each but the last holds a multiple
/// of `alignment` bytes; or simply even, where the rows are too few for that.
std::vector<std::uint64_t> plan_cuts(const ArraySpec& spec, std::uint64_t shards,
                                     std::uint64_t alignment);

}  // namespace shardwise
