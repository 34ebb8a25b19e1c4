#include "storage/file_source.hpp"

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <utility>
#include <vector>

#include "base/arithmetic.hpp"
#include "base/fail.hpp"
#include "base/os/memory.hpp"
#include "base/os/path.hpp"
#include "base/os/publication.hpp"
#include "base/os/stall.hpp"
#include "storage/announce.hpp"
#include "storage/mapped_copy.hpp"
#include "storage/runs.hpp"

namespace shardwise {
namespace {

using Bytes = Range<struct FileByteTag>;

/// The kernel does not read ahead of an uncached read, so each must be long by itself.
constexpr std::uint64_t largest_buffer = 4 * MiB;
/// Below this, the copy costs less than the separate reads of the two ends would.
constexpr std::uint64_t smallest_read_in_place = 256 * KiB;
/// Reading over a gap of this size costs less than another trip to the storage.
constexpr std::uint64_t largest_gap = 64 * KiB;

Bytes extent_of(std::span<const ByteRequest> requests) {
  Bytes extent{max_size, 0};
  for (const ByteRequest& request : requests) {
    extent = {std::min(extent.begin, request.offset), std::max(extent.end, request.past())};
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
           copy(offset + head + body, out.subspan(head + body), request.past());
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

/// This and `read_mapped` are false if the file does not have all the bytes.
bool read_uncached(const os::File& file, std::span<const ByteRequest> requests) {
  const Bytes extent = extent_of(requests);
  if (extent.empty()) return true;
  UncachedReader reader(file, extent.size());
  while (!requests.empty()) {
    const auto run = first_run(requests, {largest_gap, max_size});
    for (const ByteRequest& request : run.reads) {
      if (!reader.read(request, run.end)) return false;
    }
    requests = requests.subspan(run.reads.size());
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

std::string bytes_before(const os::File& file, std::uint64_t end, std::size_t count) {
  std::string bytes(count, '\0');
  bytes.resize(file.read_at(end - count, std::as_writable_bytes(std::span(bytes))));
  return bytes;
}

void announce_requests(const os::File& file, std::span<const ByteRequest> requests) {
  std::vector<ByteRange> ranges;
  ranges.reserve(requests.size());
  for (const ByteRequest& request : requests) ranges.push_back({request.first(), request.past()});
  for (const ByteRange run : worth_announcing(ranges)) file.announce(run.begin, run.size());
}

os::File open_existing(const std::string& path) {
  auto file = os::open_published(path);
  return file ? std::move(*file) : os::File::open(path);  // The second try says what is wrong.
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

std::shared_ptr<const FileSource> FileSource::of_growing(
    const std::string& path, const std::string& later_path,
    std::pair<std::uint64_t, std::uint64_t> payload, bool is_mapped) {
  const auto [begin, end] = payload;
  const os::File file = os::File::open(path);
  const os::Identity now = file.status().identity;
  if (now.size < end) {
    fail_on(ErrorKind::damaged, path, "is cut short: it has {} bytes, but {} were committed.",
            now.size, end);
  }
  std::string absolute = path.starts_with('/') ? path : os::join(os::current_folder(), path);
  const std::size_t name_start = absolute.size() - path.size();
  auto source = std::make_shared<FileSource>(std::move(absolute), name_start,
                                             os::Identity{now.inode, end}, is_mapped);
  source->later_path_ = source->path_.substr(0, name_start) + later_path;
  source->last_bytes_ = bytes_before(file, end, std::min(end - begin, KiB));
  return source;
}

os::File FileSource::open_any_version() const {
  auto file = os::open_published(path_);
  if (!file && !later_path_.empty()) {
    file = os::File::try_open(later_path_);
    if (file && bytes_before(*file, size(), last_bytes_.size()) != last_bytes_) {
      fail_on(ErrorKind::io, later_path_,
              "changed after it was opened: another file has taken its name.\nOpen it again.");
    }
  }
  // The next writer may have installed this file, and staged another under its name.
  const auto installed = os::installed_path(path_);
  if (installed && file && file->status().identity != identity_) {
    if (auto moved = os::File::try_open(*installed)) return std::move(*moved);
  }
  if (!file)
    fail_on(ErrorKind::not_found, name(), "was removed after it was opened{}.",
            is_unpacked_ ? ", or the process that opened it sees a different folder" : "");
  return std::move(*file);
}

os::File FileSource::reopen() const {
  os::File file = open_any_version();
  require_unchanged(file);
  return file;
}

Latency FileSource::latency() const { return is_mapped_ ? mapped_latency : Latency(); }

const os::Mapping& FileSource::mapping() const {
  const os::Mapping* known = mapping_.load();
  if (known != nullptr) return *known;
  auto made = std::make_unique<const os::Mapping>(reopen(), 0, size());
  return mapping_.compare_exchange_strong(known, made.get()) ? *made.release() : *known;
}

const std::byte* FileSource::mapped() const {
  return is_mapped_ && size() > 0 ? mapping().at(0) : nullptr;
}

void FileSource::announce(std::span<const ByteRange> ranges) const {
  const std::vector<ByteRange> runs = worth_announcing(ranges);
  if (runs.empty()) return;
  // Whatever is wrong with the file, the read will say.
  os::try_quietly([&] {
    const os::File file = open_any_version();
    for (const ByteRange run : runs) file.announce(run.begin, run.size());
  });
}

void FileSource::read(std::span<const ByteRequest> requests, const Task& task) const {
  const ReadMethod method = task.read_method();
  if (is_mapped_ && method != ReadMethod::uncached) {
    std::vector<MappedCopy> copies;
    copies.reserve(requests.size());
    for (const auto& [offset, out] : requests) {
      if (!out.empty()) copies.push_back({mapping().at(offset), out});
    }
    return copy_mapped(copies);
  }
  os::File file = open_any_version();
  if (!requests.empty() && requests.front().out.size() >= MiB) file.expect_long_reads();
  bool is_whole = true;
  if (method == ReadMethod::pread) {
    read_from(file, requests);
  } else if (method == ReadMethod::uncached) {
    file = open_for_uncached_reads(file.path(), name());
    is_whole = read_uncached(file, requests);
  } else {
    require_unchanged(file);  // Touching a page that the file has lost would be fatal.
    is_whole = read_mapped(file, requests);
  }
  // One check, made afterwards, finds both a change before the reads and a change during them.
  require_unchanged(file);
  if (!is_whole) fail_on(ErrorKind::io, name(), "did not give all of its {} bytes.", size());
}

void FileSource::pack(Packer& out) const {
  const SourceTag tag = later_path_.empty() ? SourceTag::file : SourceTag::growing_file;
  out.put(tag, path_, name_start_, identity_, is_mapped_);
  if (tag == SourceTag::growing_file) out.put(later_path_, last_bytes_);
}

std::shared_ptr<const FileSource> FileSource::unpack(Unpacker& in, SourceTag tag) {
  auto path = in.get<std::string>();
  const auto name_start = in.get<std::size_t>();
  const auto identity = in.get<os::Identity>();
  auto source = std::make_shared<FileSource>(std::move(path), name_start, identity, in.get<bool>());
  source->is_unpacked_ = true;
  if (tag == SourceTag::growing_file) in.get_into(source->later_path_, source->last_bytes_);
  return source;
}

void FileSource::read_from(const os::File& file, std::span<const ByteRequest> requests) const {
  os::StallWatch watch;
  for (std::size_t i = 0; i < requests.size(); ++i) {
    if (i > 0 && watch.notices_stall()) announce_requests(file, requests.subspan(i));
    const auto& [offset, out] = requests[i];
    const std::size_t got = file.read_at(offset, out);
    if (got == out.size()) continue;
    require_unchanged(file);
    fail_on(ErrorKind::io, name(), "ends after {} bytes, but it had {} when it was opened.",
            offset + got, size());
  }
}

void FileSource::require_unchanged(const os::File& file) const {
  os::Identity now = file.status().identity;
  // Each mount of an object store numbers the same files in its own way.
  if (is_unpacked_) now.inode = identity_.inode;
  if (!later_path_.empty()) now = {now.inode, std::min(now.size, size())};
  if (now == identity_) return;
  const std::string how = now.size != identity_.size
                              ? fmt::format("it had {} bytes, and now has {}", size(), now.size)
                          : now.inode != identity_.inode ? "another file has taken its name"
                                                         : "it has been written to";
  fail_on(ErrorKind::io, name(), "changed after it was opened: {}.\n{}", how,
          is_unpacked_ ? "Either that, or the process that opened it sees a different folder."
                       : "Open it again.");
}

OpenFile::OpenFile(const std::string& path, const std::string& current_folder, bool is_mapped)
    : file_(open_existing(path)) {
  const os::Status status = file_.status();
  if (status.type != os::FileType::regular) {
    fail_on(path, "is {}, not a regular file.",
            status.type == os::FileType::folder ? "a folder" : "a pipe or a device");
  }
  std::string absolute = path.starts_with('/') ? path : os::join(current_folder, path);
  const std::size_t name_start = absolute.size() - path.size();
  lasting_ =
      std::make_shared<FileSource>(std::move(absolute), name_start, status.identity, is_mapped);
}

void OpenFile::read(std::span<const ByteRequest> requests, const Task& /*task*/) const {
  lasting_->read_from(file_, requests);
}

}  // namespace shardwise
