#pragma once

#include <algorithm>
#include <cstdint>
#include <span>

// The one place that decides which nearby reads become one.

namespace shardwise {

/// In the unit of the ranges: bytes or elements.
struct MergeLimits {
  /// A range joins a run if it begins less than this far past its end. So at 0 only ranges that
  /// overlap are joined, and at 1 also those that touch.
  std::uint64_t reach;
  /// No range joins if the run would then be longer.
  std::uint64_t length;
};

/// Reads that one read of `begin` to `end` serves. They may overlap.
template <class Read>
struct Run {
  std::uint64_t begin;
  std::uint64_t end;
  std::span<const Read> reads;
};

/// The run that starts with the first of `reads`, each of which has a `first()` and a `past()`. It
/// is longest if they are sorted by their beginnings.
template <class Read>
Run<Read> first_run(std::span<const Read> reads, MergeLimits limits) {
  Run<Read> run{reads.front().first(), reads.front().past(), reads.first(1)};
  for (const Read& read : reads.subspan(1)) {
    const std::uint64_t end = std::max(run.end, read.past());
    const bool is_near = read.first() < run.end || read.first() - run.end < limits.reach;
    if (read.first() < run.begin || !is_near || end - run.begin > limits.length) break;
    run = {run.begin, end, reads.first(run.reads.size() + 1)};
  }
  return run;
}

}  // namespace shardwise
