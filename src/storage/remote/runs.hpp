#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "storage/source.hpp"

namespace shardwise::remote {

/// Requests that one range serves, in order of their offsets. They may overlap.
struct Run {
  std::uint64_t begin;
  std::uint64_t end;
  std::span<const ByteRequest> requests;
};

struct MergeLimits {
  /// The most unwanted bytes between two requests of a run.
  std::uint64_t gap;
  /// No request is added to a run of this length, so that a long batch still has parallel runs.
  std::uint64_t length;
};

/// A few rows cost only their own bytes. For thousands, requests are what is scarce.
MergeLimits merge_limits(std::size_t requests);
/// Sorts the requests, and returns runs that refer to them.
std::vector<Run> merge_requests(std::span<ByteRequest> requests, MergeLimits limits);

}  // namespace shardwise::remote
