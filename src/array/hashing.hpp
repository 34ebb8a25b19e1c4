#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "array/descr.hpp"
#include "base/os/memory.hpp"
#include "shardwise/array.hpp"
#include "simd/xxh3.hpp"

// What digests and shards' checksums are made of. Both are defined in docs/formats.md.

namespace shardwise {

inline constexpr std::uint64_t hash_block_bytes = 65536;

/// The hash of a block, or of a shard's part of one. A checksum is a sum of these.
Uint128 leaf(std::uint64_t block, std::span<const std::byte> bytes);
/// The digest of an array whose blocks' leaves add up to `sum`.
std::string digest_from_sum(const ArraySpec& spec, Uint128 sum);
/// 32 digits.
std::string to_hex(Uint128 value);

/// Elements as they are hashed: bools are 0 or 1, and padding is zero.
class CanonicalBytes {
 public:
  CanonicalBytes(std::span<const Patch> to_canonical, std::span<const std::byte> elements,
                 std::size_t itemsize);

  [[nodiscard]] std::span<const std::byte> bytes() const { return bytes_; }

 private:
  os::Scratch copy_;
  std::span<const std::byte> bytes_;
};

}  // namespace shardwise
