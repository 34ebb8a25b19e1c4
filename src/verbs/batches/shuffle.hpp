#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <cstddef>
#include <cstdint>

#include "random/splitmix.hpp"

// Users resume by these numbers, so they are frozen. docs/batches.md defines them.

namespace shardwise {

/// A keyed permutation of 0 to `size - 1` that holds no table. A Feistel network permutes the
/// numbers of enough bits, and is applied again until the result is in range.
class Shuffle {
 public:
  constexpr Shuffle(std::uint64_t size, std::uint64_t key) : size_(size) {
    const auto bits = std::max(fewest_bits, static_cast<unsigned>(std::bit_width(size - 1)));
    low_bits_ = bits / 2;
    high_bits_ = bits - low_bits_;
    for (std::size_t round = 0; round < keys_.size(); ++round) keys_[round] = splitmix(key, round);
  }

  /// `number` is less than the size.
  constexpr std::uint64_t operator()(std::uint64_t number) const {
    const std::uint64_t low_mask = (std::uint64_t{1} << low_bits_) - 1;
    const std::uint64_t high_mask = (std::uint64_t{1} << high_bits_) - 1;
    std::uint64_t high = number >> low_bits_;
    std::uint64_t low = number & low_mask;
    while (true) {
      for (std::size_t round = 0; round < keys_.size(); round += 2) {
        high ^= splitmix(keys_[round], low) & high_mask;
        low ^= splitmix(keys_[round + 1], high) & low_mask;
      }
      if (const std::uint64_t result = high << low_bits_ | low; result < size_) return result;
    }
  }

 private:
  /// Halves of a bit or two would favour some orders, and never give the odd ones.
  static constexpr unsigned fewest_bits = 8;

  std::uint64_t size_;
  unsigned low_bits_ = 0;
  unsigned high_bits_ = 0;
  std::array<std::uint64_t, 8> keys_{};
};

}  // namespace shardwise
