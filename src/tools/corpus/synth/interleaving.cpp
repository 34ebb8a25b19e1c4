#include "tools/corpus/synth/interleaving.hpp"

#include <cmath>
#include <cstddef>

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

Interleaving::Interleaving(const std::array<double, 3>& mix) {
  const double total = mix[0] + mix[1] + mix[2];
  for (std::size_t i = 0; i < mix.size(); ++i) {
    shares_[i] = static_cast<std::uint64_t>(std::round(mix[i] / total * resolution));
  }
}

Family Interleaving::family(std::uint64_t row) const {
  const auto [gp, spikes, tsi] = shares_;
  const std::uint64_t slot = slot_of(row);
  const std::uint64_t gp_before = taken(slot, gp, gp + spikes + tsi);
  if (taken(slot + 1, gp, gp + spikes + tsi) > gp_before) return Family::gp;

  const std::uint64_t others = slot - gp_before;
  const bool is_spikes =
      taken(others + 1, spikes, spikes + tsi) > taken(others, spikes, spikes + tsi);
  return is_spikes ? Family::spikes : Family::tsi;
}

}  // namespace shardwise::corpus
