#include "random/pcg64.hpp"

#include <algorithm>
#include <array>
#include <cstddef>

namespace shardwise {
namespace {

constexpr std::size_t pool_size = 4;
using Pool = std::array<std::uint32_t, pool_size>;

std::uint32_t fold(std::uint32_t value) { return value ^ (value >> 16); }

/// A hash whose key moves on with every call, so that equal words hash differently.
class RollingHash {
 public:
  RollingHash(std::uint32_t key, std::uint32_t step) : key_(key), step_(step) {}

  std::uint32_t operator()(std::uint32_t value) {
    value ^= key_;
    key_ *= step_;
    return fold(value * key_);
  }

 private:
  std::uint32_t key_;
  std::uint32_t step_;
};

Pool entropy_pool(std::span<const std::uint32_t> words) {
  RollingHash hash(0x43b0d7e5, 0x931e8875);
  const auto mix_into = [&](std::uint32_t& target, std::uint32_t word) {
    target = fold(0xca01f9ddU * target - 0x4973f715U * hash(word));
  };

  Pool pool{};
  for (std::size_t i = 0; i < pool_size; ++i) pool[i] = hash(i < words.size() ? words[i] : 0);
  for (std::size_t source = 0; source < pool_size; ++source) {
    for (std::size_t target = 0; target < pool_size; ++target) {
      if (target != source) mix_into(pool[target], pool[source]);
    }
  }
  for (const std::uint32_t word : words.subspan(std::min(words.size(), pool_size))) {
    for (std::uint32_t& target : pool) mix_into(target, word);
  }
  return pool;
}

}  // namespace

Pcg64::Pcg64(std::span<const std::uint32_t> seed_words) {
  const Pool pool = entropy_pool(seed_words);
  RollingHash hash(0x8b51f9dd, 0x58f38ded);
  const auto next128 = [&] {
    // The high 64 bits come first, but the low word of each 64.
    constexpr std::array shifts = {64, 96, 0, 32};
    __uint128_t value = 0;
    for (std::size_t i = 0; i < pool_size; ++i) value |= __uint128_t{hash(pool[i])} << shifts[i];
    return value;
  };
  const __uint128_t start = next128();
  increment_ = next128() << 1 | 1;
  state_ = (increment_ + start) * multiplier + increment_;
}

}  // namespace shardwise
