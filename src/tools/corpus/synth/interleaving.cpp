#include "tools/corpus/synth/interleaving.hpp"

#include <cmath>
#include <numeric>

#include "random/philox.hpp"

namespace shardwise::corpus {
namespace {

/// A power of ten, so that a mix written in decimals is exact.
constexpr double resolution = 1e12;
/// The period of the default mix, which whole groups therefore have exactly.
constexpr std::uint64_t group_size = 20;

/// Evenly spaced families repeat, so a reader of every fourth row might never meet one of them.
/// Turning each group of rows by a random amount breaks the pattern and keeps the counts.
std::uint64_t slot_of(std::uint64_t row) {
  const std::uint64_t group = row / group_size;
  const std::uint32_t turn =
      philox4x32({static_cast<std::uint32_t>(group), static_cast<std::uint32_t>(group >> 32), 0, 0},
                 {0xFFFFFFFF, 0xFFFFFFFF})[0];
  return group * group_size + (row % group_size + turn) % group_size;
}

/// How many of the first `slots` go to a family that has `share` out of `total`.
std::uint64_t taken(std::uint64_t slots, std::uint64_t share, std::uint64_t total) {
  return static_cast<std::uint64_t>((__uint128_t{slots} * share + total / 2) / total);
}

}  // namespace

Interleaving::Interleaving(std::span<const double> mix) {
  const double sum = std::accumulate(mix.begin(), mix.end(), 0.0);
  for (const double weight : mix)
    total_ +=
        shares_.emplace_back(static_cast<std::uint64_t>(std::round(weight / sum * resolution)));
}

// Each family takes its share of the slots that those before it have left.
Family Interleaving::family(std::uint64_t row) const {
  std::uint64_t slot = slot_of(row);
  std::uint64_t left = total_;
  for (std::size_t i = 0;; left -= shares_[i++]) {
    const std::uint64_t before = taken(slot, shares_[i], left);
    if (taken(slot + 1, shares_[i], left) > before) return static_cast<Family>(i);
    slot -= before;
  }
}

}  // namespace shardwise::corpus
