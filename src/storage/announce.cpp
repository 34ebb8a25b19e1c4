#include "storage/announce.hpp"

#include <cstdint>

#include "base/arithmetic.hpp"
#include "storage/runs.hpp"

namespace shardwise {
namespace {

/// The kernel still takes reads with gaps of this size for one sequence.
constexpr std::uint64_t largest_followed_gap = 8 * KiB;
/// Where Linux's read-ahead stops growing, by default.
constexpr std::uint64_t longest_announced_run = 128 * KiB;

struct ComingRead {
  ByteRange range;

  [[nodiscard]] std::uint64_t first() const { return range.begin; }
  [[nodiscard]] std::uint64_t past() const { return range.end; }
};

}  // namespace

std::vector<ByteRange> worth_announcing(std::span<const ByteRange> reads) {
  std::vector<ComingRead> coming;
  coming.reserve(reads.size());
  for (const ByteRange range : reads) {
    if (!range.empty()) coming.push_back({range});
  }
  std::vector<ByteRange> runs;
  for (std::span<const ComingRead> left = coming; !left.empty();) {
    const auto run = first_run(left, {largest_followed_gap, max_size});
    if (run.end - run.begin <= longest_announced_run) runs.push_back({run.begin, run.end});
    left = left.subspan(run.reads.size());
  }
  return runs;
}

}  // namespace shardwise
