#include "array/scattered.hpp"

#include <algorithm>
#include <cstring>

#include "base/os/memory.hpp"
#include "storage/runs.hpp"

namespace shardwise {
namespace {

/// Serves the first few of `wanted`, which is sorted, and returns how many.
std::size_t read_batch(const Array::Impl& array, const Access& access,
                       std::span<const Piece> wanted, const Task& task) {
  const Latency& latency = access.latency;
  const std::size_t itemsize = array.itemsize();
  const os::Scratch scratch(latency.read_bytes);
  const std::uint64_t capacity = latency.read_bytes / itemsize;
  const std::uint64_t reach =
      std::min(latency.gap_bytes, access.computed ? 1 : 1 + latency.gap_bytes / itemsize);
  const std::size_t most_reads = latency.read_bytes / 64;
  std::vector<Piece> reads;
  std::vector<std::pair<Run<Piece>, const std::byte*>> shared;
  std::uint64_t used = 0;
  std::size_t served = 0;
  while (served < wanted.size() && reads.size() < most_reads && used <= capacity / 2) {
    if (!reads.empty() && wanted[served].first() < reads.back().past()) break;
    const auto run = first_run(wanted.subspan(served), {reach, capacity - used});
    served += run.reads.size();
    if (run.reads.size() == 1) {
      reads.push_back(run.reads.front());
      continue;
    }
    reads.push_back({{run.begin, run.end}, scratch.data() + used * itemsize});
    shared.emplace_back(run, reads.back().out);
    used += run.end - run.begin;
  }
  array.read(reads, task);
  for (const auto& [run, bytes] : shared) {
    for (const auto& [range, out] : run.reads)
      std::memcpy(out, bytes + (range.begin - run.begin) * itemsize, range.size() * itemsize);
  }
  return served;
}

}  // namespace

void read_scattered(const Array::Impl& array, const Access& access, std::span<Piece> pieces,
                    const Task& task) {
  if (!std::ranges::is_sorted(pieces, {}, &Piece::first))
    std::ranges::sort(pieces, {}, &Piece::first);
  while (!pieces.empty()) {
    task.checkpoint();
    pieces = pieces.subspan(read_batch(array, access, pieces, task));
  }
}

}  // namespace shardwise
