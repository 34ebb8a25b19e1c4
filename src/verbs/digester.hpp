#pragma once

#include <cstdint>
#include <map>
#include <mutex>
#include <span>
#include <string>
#include <vector>

#include "array/descr.hpp"
#include "array/hashing.hpp"
#include "shardwise/array.hpp"
#include "shardwise/digest.hpp"
#include "shardwise/execution.hpp"

namespace shardwise {

/// Builds a digest from tiles that arrive in any order, from any threads, cut anywhere. The
/// definition is in docs/formats.md.
class Digester {
 public:
  static constexpr std::uint64_t block_size = hash_block_bytes;

  /// `cuts` has the byte at which each shard begins, and then the array's size.
  explicit Digester(ArraySpec spec, std::vector<std::uint64_t> cuts = {});

  /// Every element must be added exactly once.
  void add(ElementRange range, std::span<const std::byte> bytes);
  /// Adds all of `part`, whose first element is at `start` in the whole.
  void add_array(const Array& part, std::uint64_t start, const Execution& execution);
  /// What has been added, for another process's digester to merge.
  [[nodiscard]] std::string pack() const;
  void merge(std::string_view packed);
  [[nodiscard]] std::string finish() const;
  /// Of each shard, once all has been added.
  [[nodiscard]] const std::vector<Uint128>& checksums() const { return checksums_; }

 private:
  using Sum = Uint128;

  /// A block that tiles have cut, until all of it has come.
  struct OpenBlock {
    std::vector<std::byte> bytes;
    std::uint64_t filled = 0;
  };

  Sum hash_block(std::uint64_t index, std::span<const std::byte> bytes);
  void add_canonical(std::uint64_t offset, std::span<const std::byte> bytes);
  Sum add_to_open_block(std::uint64_t offset, std::span<const std::byte> bytes,
                        std::uint64_t size_of_block);

  ArraySpec spec_;
  std::uint64_t size_;
  std::vector<Patch> to_canonical_;
  std::vector<std::uint64_t> cuts_;

  std::mutex mutex_;
  Sum sum_ = 0;
  std::vector<Sum> checksums_;
  std::uint64_t added_ = 0;
  std::map<std::uint64_t, OpenBlock> open_blocks_;
};

/// Of a set whose arrays have these names and digests.
std::string digest_of_set(std::span<const ArrayInfo> arrays);
/// Throws if the set has no arrays.
void require_arrays(const ArraySet& set);

}  // namespace shardwise
