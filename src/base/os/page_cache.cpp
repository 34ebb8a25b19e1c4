#include "base/os/page_cache.hpp"

#include <fcntl.h>
#include <linux/magic.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <vector>

#include "base/arithmetic.hpp"
#include "base/os/memory.hpp"
#include "base/text.hpp"

namespace shardwise::os {
namespace {

/// MADV_POPULATE_READ, which headers before Linux 5.14 lack, and which those kernels refuse.
constexpr int populate_for_reading = 22;

/// To anyone else, mincore says that every page is cached.
bool may_see_cache(const File& file) {
  struct stat raw {};
  return (::fstat(file.descriptor(), &raw) == 0 && raw.st_uid == ::geteuid()) ||
         ::faccessat(AT_FDCWD, file.path().c_str(), W_OK, AT_EACCESS) == 0;
}

}  // namespace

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
