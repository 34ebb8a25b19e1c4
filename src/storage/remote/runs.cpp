#include "storage/remote/runs.hpp"

#include <algorithm>

#include "base/arithmetic.hpp"

namespace shardwise::remote {

MergeLimits merge_limits(std::size_t requests) {
  return {.gap = std::clamp<std::uint64_t>(requests * 512, 8 * KiB, 256 * KiB), .length = 16 * MiB};
}

std::vector<Run> merge_requests(std::span<ByteRequest> requests, MergeLimits limits) {
  std::ranges::sort(requests, {}, &ByteRequest::offset);
  std::vector<Run> runs;
  for (const ByteRequest& request : requests) {
    const auto joins = [&](const Run& run) {
      return request.offset < run.end ||
             (request.offset - run.end <= limits.gap && run.end - run.begin < limits.length);
    };
    if (runs.empty() || !joins(runs.back())) {
      runs.push_back({request.offset, request.offset, {&request, 0}});
    }
    Run& run = runs.back();
    run.end = std::max(run.end, request.offset + request.out.size());
    run.requests = {run.requests.data(), run.requests.size() + 1};
  }
  return runs;
}

}  // namespace shardwise::remote
