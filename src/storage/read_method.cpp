#include "storage/read_method.hpp"

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <utility>

#include "base/arithmetic.hpp"
#include "base/fail.hpp"
#include "base/os/memory.hpp"
#include "base/os/page_cache.hpp"

namespace shardwise {
namespace {

using Bytes = Range<struct FileByteTag>;

/// The kernel does not read ahead of an uncached read, so each must be long by itself.
constexpr std::uint64_t largest_buffer = 4 * MiB;
/// Below this, the copy costs less than the separate reads of the two ends would.
constexpr std::uint64_t smallest_read_in_place = 256 * KiB;
/// Reading over a gap of this size costs less than another trip to the storage.
constexpr std::uint64_t largest_gap = 64 * KiB;

std::uint64_t end_of(const ByteRequest& request) { return request.offset + request.out.size(); }

Bytes extent_of(std::span<const ByteRequest> requests) {
  Bytes extent{max_size, 0};
  for (const ByteRequest& request : requests) {
    extent = {std::min(extent.begin, request.offset), std::max(extent.end, end_of(request))};
  }
  return extent;
}

std::uint64_t address_of(const std::byte* pointer) {
  return reinterpret_cast<std::uintptr_t>(pointer);
}

/// Serves reads of any alignment from a buffer of whole pages.
class UncachedReader {
 public:
  UncachedReader(const os::File& file, std::uint64_t extent)
      : file_(file),
        room_(std::min(largest_buffer, round_up(extent, page_) + page_)),
        scratch_(room_ + page_),
        buffer_(scratch_.data() + (page_ - address_of(scratch_.data()) % page_)) {}

  /// The bytes up to `wanted_end` will be asked for next.
  bool read(const ByteRequest& request, std::uint64_t wanted_end) {
    const auto& [offset, out] = request;
    if (out.size() < std::max(smallest_read_in_place, 2 * page_) ||
        address_of(out.data()) % page_ != offset % page_) {
      return copy(offset, out, wanted_end);
    }
    const std::uint64_t head = round_up(offset, page_) - offset;
    const std::uint64_t body = round_down(out.size() - head, page_);
    return copy(offset, out.first(head), offset + head) &&
           os::read_uncached(file_, offset + head, out.subspan(head, body)) == body &&
           copy(offset + head + body, out.subspan(head + body), end_of(request));
  }

 private:
  bool copy(std::uint64_t at, std::span<std::byte> out, std::uint64_t wanted_end) {
    while (!out.empty()) {
      if (at < held_.begin || at >= held_.end) {
        const std::uint64_t begin = round_down(at, page_);
        const std::uint64_t size = std::min(room_, round_up(wanted_end, page_) - begin);
        held_ = {begin, begin + os::read_uncached(file_, begin, {buffer_, size})};
        if (at >= held_.end) return false;
      }
      const std::uint64_t size = std::min<std::uint64_t>(out.size(), held_.end - at);
      std::memcpy(out.data(), buffer_ + (at - held_.begin), size);
      at += size;
      out = out.subspan(size);
    }
    return true;
  }

  const os::File& file_;
  std::uint64_t page_ = os::page_size();
  std::uint64_t room_;
  os::Scratch scratch_;
  std::byte* buffer_;
  Bytes held_;
};

/// How many of the first requests follow each other closely enough to share reads.
std::size_t count_neighbours(std::span<const ByteRequest> requests) {
  const auto apart = [](const ByteRequest& a, const ByteRequest& b) {
    return b.offset < end_of(a) || b.offset - end_of(a) > largest_gap;
  };
  const auto last = std::ranges::adjacent_find(requests, apart);
  return std::min(requests.size(), static_cast<std::size_t>(last - requests.begin()) + 1);
}

}  // namespace

os::File open_for_uncached_reads(const std::string& path, const std::string& name) {
  try {
    os::File file = os::File::open_uncached(path);
    // Since Linux 6.6, tmpfs takes the flag and carries on as before.
    if (!os::lives_in_memory(file)) return file;
  } catch (const Error& error) {
    if (error.error_number() != EINVAL) throw;
  }
  fail_on(name,
          "cannot be read by the method 'uncached': its file system has no direct reads "
          "(O_DIRECT).\nSet read_method to 'pread'.");
}

bool read_uncached(const os::File& file, std::span<const ByteRequest> requests) {
  const Bytes extent = extent_of(requests);
  if (extent.empty()) return true;
  UncachedReader reader(file, extent.size());
  while (!requests.empty()) {
    const auto neighbours = requests.first(count_neighbours(requests));
    for (const ByteRequest& request : neighbours) {
      if (!reader.read(request, end_of(neighbours.back()))) return false;
    }
    requests = requests.subspan(neighbours.size());
  }
  return true;
}

bool read_mapped(const os::File& file, std::span<const ByteRequest> requests) {
  const Bytes extent = extent_of(requests);
  if (extent.empty()) return true;
  const os::Mapping mapping(file, extent.begin, extent.size());
  return std::ranges::all_of(requests, [&](const ByteRequest& request) {
    return mapping.copy(request.offset, request.out);
  });
}

}  // namespace shardwise
