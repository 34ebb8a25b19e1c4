#pragma once

#include <algorithm>
#include <bit>
#include <cstdint>
#include <cstring>
#include <limits>
#include <span>

#include "base/fail.hpp"
#include "shardwise/array.hpp"

namespace shardwise {

inline constexpr std::uint64_t KiB = 1024;
inline constexpr std::uint64_t MiB = 1024 * KiB;
inline constexpr std::uint64_t GiB = 1024 * MiB;

/// Sizes must also fit `off_t` and NumPy's `intp`, which are signed.
inline constexpr std::uint64_t max_size = std::numeric_limits<std::int64_t>::max();

inline std::uint64_t checked_add(std::uint64_t a, std::uint64_t b) {
  if (a > max_size || b > max_size - a) fail("a size is over the limit of 2**63 - 1.");
  return a + b;
}

inline std::uint64_t checked_multiply(std::uint64_t a, std::uint64_t b) {
  std::uint64_t product = 0;
  if (__builtin_mul_overflow(a, b, &product) || product > max_size) {
    fail("a size is over the limit of 2**63 - 1.");
  }
  return product;
}

constexpr std::uint64_t divide_up(std::uint64_t a, std::uint64_t b) {
  return a / b + (a % b == 0 ? 0 : 1);
}
constexpr std::uint64_t round_up(std::uint64_t a, std::uint64_t b) { return divide_up(a, b) * b; }
constexpr std::uint64_t round_down(std::uint64_t a, std::uint64_t b) { return a - a % b; }

template <class Tag>
constexpr Range<Tag> intersect(Range<Tag> a, Range<Tag> b) {
  const std::uint64_t begin = std::max(a.begin, b.begin);
  return {begin, std::max(begin, std::min(a.end, b.end))};
}

/// The index of the last of `starts`, which ascend, that is at or before `position`. The first must
/// be. It takes no branch that depends on them, which random positions would defeat.
inline std::size_t last_at_or_before(std::span<const std::uint64_t> starts,
                                     std::uint64_t position) {
  std::size_t index = 0;
  for (std::size_t left = starts.size(); left > 1; left -= left / 2)
    index += starts[index + left / 2] <= position ? left / 2 : 0;
  return index;
}

static_assert(std::endian::native == std::endian::little, "only little-endian hosts are supported");

template <class Integer>
Integer load_little_endian(const void* bytes) {
  Integer value;
  std::memcpy(&value, bytes, sizeof value);
  return value;
}

}  // namespace shardwise
