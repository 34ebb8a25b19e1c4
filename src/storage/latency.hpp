#pragma once

#include <algorithm>
#include <cstdint>

#include "base/arithmetic.hpp"
#include "shardwise/execution.hpp"

namespace shardwise {

/// What each read costs besides its bytes, put as the sizes that follow from that. The defaults are
/// those of a system call.
struct Latency {
  /// A read, or a batch of scattered ones, should be at least this large.
  std::uint64_t read_bytes = 256 * KiB;
  /// Up to this many unwanted bytes cost less than another read. It is 0 for a source that joins
  /// neighbouring reads itself.
  std::uint64_t gap_bytes = 2 * KiB;
  /// If reads wait and take no processor: how many should be under way at once. Otherwise 0.
  unsigned waiting_reads = 0;

  /// What suits both.
  [[nodiscard]] Latency with(const Latency& other) const {
    return {std::max(read_bytes, other.read_bytes), std::min(gap_bytes, other.gap_bytes),
            std::max(waiting_reads, other.waiting_reads)};
  }

  /// A number of threads that the user chose is kept.
  [[nodiscard]] Execution with_threads(Execution execution) const {
    if (execution.threads == 0) execution.threads = waiting_reads;
    return execution;
  }
};

/// Large enough for the transfer to take longer than the round trip, and for a quota of requests to
/// go far.
inline constexpr Latency network_latency{4 * MiB, 0, 16};

}  // namespace shardwise
