#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "base/os/file.hpp"

namespace shardwise::os {

inline constexpr std::uint64_t huge_page_size = std::uint64_t{2} << 20;

std::uint64_t page_size();

/// Uninitialised memory for `object`, aligned for any vector, and on huge pages if it is large.
/// More than the machine or the cgroup can give is refused here, before the kernel would kill for
/// it.
std::shared_ptr<std::byte> allocate(std::uint64_t bytes, const std::string& object);

/// The same for many sizes, side by side, so that small ones get huge pages too. When one is
/// dropped, the pages that are all its own are given back. The rest go with the last.
std::vector<std::shared_ptr<std::byte>> allocate_together(std::span<const std::uint64_t> sizes,
                                                          const std::string& object);

/// Working memory from a pool that each thread keeps, so that it is still in the cache and costs no
/// page faults.
class Scratch {
 public:
  explicit Scratch(std::size_t bytes);
  Scratch(const Scratch&) = delete;
  Scratch& operator=(const Scratch&) = delete;
  ~Scratch();

  [[nodiscard]] std::byte* data() const { return block_.memory.get(); }

  struct Block {
    std::shared_ptr<std::byte> memory;
    std::size_t size = 0;
  };

 private:
  Block block_;
};

/// A range of addresses into which files are mapped side by side. Offsets are in whole pages.
class AddressRange {
 public:
  enum class Writes { refused, copy_the_page };

  /// Reserves addresses, and no memory.
  AddressRange(std::uint64_t bytes, const std::string& object, Writes writes = Writes::refused);

  void map_file(std::uint64_t at, const File& file, std::uint64_t offset, std::uint64_t size) const;
  /// Backs a part with memory of its own, to be filled by the caller.
  void make_writable(std::uint64_t at, std::uint64_t size) const;
  /// Makes those parts read-only too, if writes are refused.
  void seal() const;

  /// The range is unmapped when the last copy of this pointer goes.
  [[nodiscard]] const std::shared_ptr<std::byte>& start() const { return start_; }

 private:
  std::shared_ptr<std::byte> start_;
  std::uint64_t size_;
  std::string object_;
  Writes writes_;
};

// Reading round the page cache or straight out of it, and seeing what it holds.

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
  /// Touching a page that the file has lost kills the process.
  [[nodiscard]] const std::byte* at(std::uint64_t offset) const {
    return start_ + (offset - offset_);
  }
  [[nodiscard]] std::optional<std::uint64_t> cached_pages() const;

 private:
  std::uint64_t offset_;
  std::uint64_t size_;
  std::byte* start_;
};

}  // namespace shardwise::os
