#include "array/scattered.hpp"

#include <algorithm>
#include <bit>
#include <cstring>
#include <numeric>
#include <vector>

#include "base/os/memory.hpp"
#include "storage/runs.hpp"

namespace shardwise {
namespace {

/// Random rows spread evenly, so dealing them into buckets leaves little to compare. That is
/// several times as fast as a sort, whose every branch they defeat.
void sort_by_first(std::span<Piece> pieces) {
  constexpr std::size_t few = 16;
  constexpr std::size_t too_many = 1 << 16;
  if (pieces.size() <= few || pieces.size() > too_many) {
    std::ranges::sort(pieces, {}, &Piece::first);
    return;
  }
  std::uint64_t lowest = pieces.front().first();
  std::uint64_t highest = lowest;
  for (const Piece& piece : pieces) {
    lowest = std::min(lowest, piece.first());
    highest = std::max(highest, piece.first());
  }
  const auto shift = std::bit_width((highest - lowest) / (4 * pieces.size()));
  const auto bucket = [&](const Piece& piece) { return (piece.first() - lowest) >> shift; };
  std::vector<std::uint32_t> places(((highest - lowest) >> shift) + 1);
  std::uint32_t fullest = 0;
  for (const Piece& piece : pieces) fullest = std::max(fullest, ++places[bucket(piece)]);
  if (fullest > few) {
    std::ranges::sort(pieces, {}, &Piece::first);
    return;
  }
  std::exclusive_scan(places.begin(), places.end(), places.begin(), 0U);
  for (const Piece& piece : std::vector(pieces.begin(), pieces.end()))
    pieces[places[bucket(piece)]++] = piece;
  for (std::size_t i = 1; i < pieces.size(); ++i) {
    for (std::size_t at = i; at > 0 && pieces[at].first() < pieces[at - 1].first(); --at)
      std::swap(pieces[at], pieces[at - 1]);
  }
}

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
  reads.reserve(std::min(wanted.size(), most_reads));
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
  if (!std::ranges::is_sorted(pieces, {}, &Piece::first)) sort_by_first(pieces);
  while (!pieces.empty()) {
    task.checkpoint();
    pieces = pieces.subspan(read_batch(array, access, pieces, task));
  }
}

}  // namespace shardwise
