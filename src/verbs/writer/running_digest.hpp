#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "array/hashing.hpp"
#include "formats/manifest.hpp"

namespace shardwise {

/// The digest and the last shard's checksum of an array whose size is not known yet. Its bytes come
/// in order, as they are hashed.
class RunningDigest {
 public:
  RunningDigest() = default;
  /// Goes on from a saved array, whose manifest has checksums. Those add up to the digest's sum,
  /// but for the blocks that a shard ends in, so only these are read.
  RunningDigest(const Array& saved, const Manifest& manifest, const Task& task);

  void add(std::span<const std::byte> bytes);
  void begin_shard();

  [[nodiscard]] Uint128 checksum() const;
  [[nodiscard]] std::string digest(const ArraySpec& spec) const;

 private:
  /// Of what `open_` has from `start` on.
  [[nodiscard]] Uint128 open_leaf(std::size_t start) const;

  /// How many whole blocks there are, and the sum of their leaves.
  std::uint64_t blocks_ = 0;
  Uint128 sum_ = 0;
  /// The bytes after them.
  std::vector<std::byte> open_;
  /// The last shard's leaves in the whole blocks, and where in `open_` the shard begins.
  Uint128 shard_sum_ = 0;
  std::size_t shard_start_ = 0;
};

}  // namespace shardwise
