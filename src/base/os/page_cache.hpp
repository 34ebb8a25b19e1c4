#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>

#include "base/os/file.hpp"

// Reading round the page cache or straight out of it, and seeing what it holds.

namespace shardwise::os {

/// For a file from `File::open_uncached`. The offset, the size and the memory are in whole pages.
/// Returns less than `out.size()` only at the end of the file.
std::size_t read_uncached(const File& file, std::uint64_t offset, std::span<std::byte> out);

/// The page cache is all the storage that it has, as on tmpfs.
bool lives_in_memory(const File& file);

/// Drops the file from the page cache, and gives the bytes that stay there all the same. Empty if
/// the system will not say, as for a file that the user neither owns nor may write.
std::optional<std::uint64_t> evict_and_count(const File& file);

/// How much this process has had fetched from storage so far. Empty if the system keeps no count.
std::optional<std::uint64_t> bytes_from_storage();

/// Part of a file, mapped for reading.
class Mapping {
 public:
  /// The size is above 0.
  Mapping(const File& file, std::uint64_t offset, std::uint64_t size);
  Mapping(const Mapping&) = delete;
  Mapping& operator=(const Mapping&) = delete;
  ~Mapping();

  /// `offset` counts from the start of the file. False if the pages cannot be had.
  [[nodiscard]] bool copy(std::uint64_t offset, std::span<std::byte> out) const;
  [[nodiscard]] std::optional<std::uint64_t> cached_pages() const;

 private:
  std::uint64_t offset_;
  std::uint64_t size_;
  std::byte* start_;
};

}  // namespace shardwise::os
