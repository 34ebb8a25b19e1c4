#pragma once

#include <array>
#include <cstdint>
#include <span>

// Philox4x32-10 (Salmon, Moraes, Dror and Shaw, 2011): 128 random bits as a function of a counter
// and a key, so that any part of a stream can be made without the parts before it.

// Arrays of draws in which element i is a function of one Philox block, that of the counter with
// i / 2 added to its first word. Nothing is rejected, so elements can be made in any order, and
// every machine gives the same bits. Frozen bytes depend on them.

namespace shardwise {

inline constexpr int philox_rounds = 10;
inline constexpr std::array<std::uint32_t, 2> philox_multipliers = {0xD2511F53, 0xCD9E8D57};
inline constexpr std::array<std::uint32_t, 2> philox_key_steps = {0x9E3779B9, 0xBB67AE85};

constexpr std::array<std::uint32_t, 4> philox4x32(std::array<std::uint32_t, 4> counter,
                                                  std::array<std::uint32_t, 2> key) {
  for (int round = 0; round < philox_rounds; ++round) {
    const std::uint64_t p = std::uint64_t{philox_multipliers[0]} * counter[0];
    const std::uint64_t q = std::uint64_t{philox_multipliers[1]} * counter[2];
    counter = {
        static_cast<std::uint32_t>(q >> 32) ^ counter[1] ^ key[0], static_cast<std::uint32_t>(q),
        static_cast<std::uint32_t>(p >> 32) ^ counter[3] ^ key[1], static_cast<std::uint32_t>(p)};
    key[0] += philox_key_steps[0];
    key[1] += philox_key_steps[1];
  }
  return counter;
}

struct PhiloxStream {
  std::array<std::uint32_t, 4> counter;
  std::array<std::uint32_t, 2> key;
};

/// These two give draws of location 0 and the given scale.
void fill_normal(const PhiloxStream& stream, double scale, std::span<double> out);
void fill_laplace(const PhiloxStream& stream, double scale, std::span<double> out);

}  // namespace shardwise
