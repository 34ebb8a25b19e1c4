#pragma once

#include <cstdint>

namespace shardwise {

/// Output `number` of SplitMix64 seeded with `key`. No two numbers give the same output.
/// Frozen orders and bytes depend on it.
constexpr std::uint64_t splitmix(std::uint64_t key, std::uint64_t number) {
  std::uint64_t x = key + (number + 1) * 0x9E3779B97F4A7C15;
  x = (x ^ (x >> 30)) * 0xBF58476D1CE4E5B9;
  x = (x ^ (x >> 27)) * 0x94D049BB133111EB;
  return x ^ (x >> 31);
}

}  // namespace shardwise
