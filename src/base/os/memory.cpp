#include "base/os/memory.hpp"

#include <fcntl.h>
#include <linux/magic.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstring>
#include <new>
#include <vector>

#include "base/arithmetic.hpp"
#include "base/os/resources.hpp"
#include "base/text.hpp"

namespace shardwise::os {
namespace {

constexpr std::align_val_t vector_alignment{64};
/// Below this, asking the system how much memory it has would cost more than the load.
constexpr std::uint64_t smallest_checked_size = 32 * MiB;
constexpr std::uint64_t smallest_mapped_size = 2 * huge_page_size;
/// It is at least the largest page size that Linux has.
constexpr std::uint64_t smallest_given_back = 256 * KiB;
constexpr std::size_t largest_pooled_block = 16 * MiB;

[[noreturn]] void fail_for_memory(const std::string& object, std::uint64_t bytes,
                                  std::string_view cause, std::string_view advice) {
  fail_on(ErrorKind::out_of_memory, object, "needs {} of memory, but {}.\n{}", format_bytes(bytes),
          cause, advice);
}

/// Null if the system refuses.
std::shared_ptr<std::byte> map_anonymous(std::uint64_t size, int protection) {
  void* start = ::mmap(nullptr, size, protection, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (start == MAP_FAILED) return nullptr;
  return {static_cast<std::byte*>(start), [size](std::byte* owned) { ::munmap(owned, size); }};
}

std::uint64_t distance_to_huge_page(const std::byte* pointer) {
  const auto address = reinterpret_cast<std::uintptr_t>(pointer);
  return round_up(address, huge_page_size) - address;
}

std::shared_ptr<std::byte> allocate_or_advise(std::uint64_t bytes, const std::string& object,
                                              std::string_view advice) {
  if (bytes < smallest_mapped_size) {
    return {static_cast<std::byte*>(::operator new(bytes, vector_alignment)),
            [](std::byte* owned) { ::operator delete(owned, vector_alignment); }};
  }
  if (bytes >= smallest_checked_size) {
    if (const MemoryRoom room = memory_room(); bytes > room.bytes) {
      fail_for_memory(object, bytes,
                      fmt::format("{} has room for {}",
                                  room.set_by_cgroup ? "this process's cgroup" : "this machine",
                                  format_bytes(room.bytes)),
                      advice);
    }
  }
  const std::uint64_t size = round_up(bytes, huge_page_size);
  const auto mapping = map_anonymous(size + huge_page_size, PROT_READ | PROT_WRITE);
  if (!mapping) fail_for_memory(object, bytes, "the system refuses that much", advice);
  std::byte* start = mapping.get() + distance_to_huge_page(mapping.get());
  // Only a hint: a kernel without transparent huge pages refuses it.
  ::madvise(start, size, MADV_HUGEPAGE);
  return {mapping, start};
}

std::array<Scratch::Block, 4>& pool() {
  thread_local std::array<Scratch::Block, 4> blocks;
  return blocks;
}

/// MADV_POPULATE_READ, which headers before Linux 5.14 lack, and which those kernels refuse.
constexpr int populate_for_reading = 22;

/// To anyone else, mincore says that every page is cached.
bool may_see_cache(const File& file) {
  struct stat raw {};
  return (::fstat(file.descriptor(), &raw) == 0 && raw.st_uid == ::geteuid()) ||
         ::faccessat(AT_FDCWD, file.path().c_str(), W_OK, AT_EACCESS) == 0;
}

}  // namespace

std::uint64_t page_size() { return static_cast<std::uint64_t>(::sysconf(_SC_PAGESIZE)); }

std::shared_ptr<std::byte> allocate(std::uint64_t bytes, const std::string& object) {
  return allocate_or_advise(bytes, object,
                            "Load some of its rows (rows=, --rows), read rows on demand (open), "
                            "map it (mmap=True), or spread it over machines (--mpi).");
}

std::vector<std::shared_ptr<std::byte>> allocate_together(std::span<const std::uint64_t> sizes,
                                                          const std::string& object) {
  const auto padded = [](std::uint64_t size) {
    return round_up(size, static_cast<std::uint64_t>(vector_alignment));
  };
  std::uint64_t total = 0;
  for (const std::uint64_t size : sizes) total = checked_add(total, padded(size));
  const auto whole =
      allocate_or_advise(total, object,
                         "Load some of its arrays (only=, --only), take them one at a time "
                         "(iter_set), or map them (mmap=True).");
  std::vector<std::shared_ptr<std::byte>> parts;
  parts.reserve(sizes.size());
  std::byte* next = whole.get();
  for (const std::uint64_t size : sizes) {
    if (size < smallest_given_back || total < smallest_mapped_size) {
      parts.emplace_back(whole, next);
    } else {
      // The deleter's share keeps the mapping.
      parts.emplace_back(next, [whole, size](std::byte* own) {
        const auto address = reinterpret_cast<std::uintptr_t>(own);
        const std::uint64_t skipped = round_up(address, page_size()) - address;
        ::madvise(own + skipped, round_down(size - skipped, page_size()), MADV_DONTNEED);
      });
    }
    next += padded(size);
  }
  return parts;
}

Scratch::Scratch(std::size_t bytes) {
  Block* best = nullptr;
  for (Block& block : pool()) {
    if (block.memory && block.size >= bytes && (best == nullptr || block.size < best->size)) {
      best = &block;
    }
  }
  block_ = best != nullptr ? std::exchange(*best, {}) : Block{allocate(bytes, "a buffer"), bytes};
}

Scratch::~Scratch() {
  Block& smallest = *std::ranges::min_element(pool(), {}, &Block::size);
  if (block_.size > smallest.size && block_.size <= largest_pooled_block) {
    smallest = std::move(block_);
  }
}

AddressRange::AddressRange(std::uint64_t bytes, const std::string& object, Writes writes)
    : size_(round_up(bytes, page_size())), object_(object), writes_(writes) {
  start_ = map_anonymous(size_, PROT_NONE);
  if (!start_) fail_call("map", object);
}

void AddressRange::map_file(std::uint64_t at, const File& file, std::uint64_t offset,
                            std::uint64_t size) const {
  const bool copies = writes_ == Writes::copy_the_page;
  if (::mmap(start_.get() + at, size, copies ? PROT_READ | PROT_WRITE : PROT_READ,
             MAP_FIXED | (copies ? MAP_PRIVATE | MAP_NORESERVE : MAP_SHARED), file.descriptor(),
             static_cast<off_t>(offset)) == MAP_FAILED) {
    fail_call("map", file.path());
  }
}

void AddressRange::make_writable(std::uint64_t at, std::uint64_t size) const {
  if (::mprotect(start_.get() + at, size, PROT_READ | PROT_WRITE) == -1) fail_call("map", object_);
}

void AddressRange::seal() const {
  if (writes_ == Writes::refused && ::mprotect(start_.get(), size_, PROT_READ) == -1)
    fail_call("map", object_);
}

std::size_t read_uncached(const File& file, std::uint64_t offset, std::span<std::byte> out) {
  std::size_t done = 0;
  // Part of a page means the end of the file, and some file systems refuse to be asked from there.
  while (done < out.size() && done % page_size() == 0) {
    const ssize_t count = ::pread(file.descriptor(), &out[done], out.size() - done,
                                  static_cast<off_t>(offset + done));
    if (count == -1 && errno == EINTR) continue;
    if (count == -1) fail_call("make an uncached read of", file.path());
    if (count == 0) break;
    done += static_cast<std::size_t>(count);
  }
  return done;
}

bool lives_in_memory(const File& file) {
  struct statfs system {};
  return ::fstatfs(file.descriptor(), &system) == 0 &&
         (system.f_type == TMPFS_MAGIC || system.f_type == RAMFS_MAGIC);
}

std::optional<std::uint64_t> evict_and_count(const File& file) {
  // Pages that have yet to be written cannot be dropped. If this fails, the count shows it.
  ::fdatasync(file.descriptor());
  file.evict();
  const std::uint64_t size = file.status().identity.size;
  if (size == 0) return 0;
  const auto pages = may_see_cache(file) ? Mapping(file, 0, size).cached_pages() : std::nullopt;
  return pages ? std::optional(std::min(size, *pages * page_size())) : std::nullopt;
}

std::optional<std::uint64_t> bytes_from_storage() {
  constexpr std::string_view label = "read_bytes: ";
  const std::string counts = read_file("/proc/self/io").value_or("");
  for (const std::string_view line : split(counts, '\n')) {
    if (line.starts_with(label)) return parse_unsigned(line.substr(label.size()));
  }
  return std::nullopt;
}

Mapping::Mapping(const File& file, std::uint64_t offset, std::uint64_t size)
    : offset_(round_down(offset, page_size())),
      size_(offset + size - offset_),
      start_(static_cast<std::byte*>(::mmap(nullptr, size_, PROT_READ, MAP_SHARED,
                                            file.descriptor(), static_cast<off_t>(offset_)))) {
  if (start_ == MAP_FAILED) fail_call("map", file.path());
}

Mapping::~Mapping() { ::munmap(start_, size_); }

bool Mapping::copy(std::uint64_t offset, std::span<std::byte> out) const {
  const std::uint64_t page = page_size();
  for (std::uint64_t at = offset - offset_; !out.empty();) {
    const std::uint64_t size = std::min<std::uint64_t>(out.size(), huge_page_size);
    // This reports a lost or unreadable page, where touching it would raise SIGBUS.
    const int result =
        ::madvise(start_ + round_down(at, page), at % page + size, populate_for_reading);
    if (result == -1 && errno != EINVAL && errno != EINTR) return false;
    std::memcpy(out.data(), start_ + at, size);
    at += size;
    out = out.subspan(size);
  }
  return true;
}

std::optional<std::uint64_t> Mapping::cached_pages() const {
  std::vector<unsigned char> pages(divide_up(size_, page_size()));
  if (::mincore(start_, size_, pages.data()) == -1) return std::nullopt;
  return std::ranges::count_if(pages, [](unsigned char page) { return (page & 1) != 0; });
}

}  // namespace shardwise::os
