#pragma once

#include <cstdint>
#include <span>
#include <utility>
#include <vector>

#include "array/array_impl.hpp"
#include "shardwise/execution.hpp"

// Planning is pure: sizes in, tasks out, and no I/O.

namespace shardwise {

/// What the planner knows of an array.
struct ArrayCosts {
  ArraySpec spec;
  Access access;

  static ArrayCosts of(const Array::Impl& array) {
    return {array.spec(), array.access(array.all())};
  }
};

/// Positions count the elements of all the planned arrays, laid end to end. A task is the range
/// that one worker goes through in order, a tile at a time.
struct Plan {
  std::vector<ElementRange> tasks{};
  /// Where each array begins, and then the total.
  std::vector<std::uint64_t> starts{0};
  /// For each array, in elements. Its tiles are cut at multiples of this.
  std::vector<std::uint64_t> tile_sizes{};

  /// The tile that `positions` begin with: its array, and its elements in that array.
  [[nodiscard]] std::pair<std::size_t, ElementRange> first_tile(ElementRange positions) const;
};

struct TileLimits {
  /// The size that suits the verb.
  std::uint64_t preferred_bytes;
  /// For an array that wants larger reads.
  std::uint64_t largest_bytes;
};

/// Tasks follow the processors, not the files or the arrays: one may span many shards or many small
/// arrays, and one shard may have many. Only a range that cannot seek is kept within one task. The
/// tasks are arranged for `os::parallel_for`, which gives each thread a run of the list. Of the
/// settings, the task size and the order count.
Plan plan_tiles(std::span<const ArrayCosts> arrays, unsigned threads, TileLimits limits,
                const LoadSettings& settings = {});

/// Rows for each of `shards` files, as even as they can be while each but the last holds a multiple
/// of `alignment` bytes; or simply even, where the rows are too few for that.
std::vector<std::uint64_t> plan_cuts(const ArraySpec& spec, std::uint64_t shards,
                                     std::uint64_t alignment);

}  // namespace shardwise
