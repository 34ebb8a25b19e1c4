#include "storage/file_source.hpp"

#include "base/arithmetic.hpp"
#include "base/os/path.hpp"
#include "base/os/publication.hpp"
#include "storage/read_method.hpp"

namespace shardwise {
namespace {

os::File open_existing(const std::string& path) {
  auto file = os::open_published(path);
  return file ? std::move(*file) : os::File::open(path);  // The second try says what is wrong.
}

}  // namespace

os::File FileSource::open_any_version() const {
  auto file = os::open_published(path_);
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

void FileSource::read(std::span<const ByteRequest> requests, const Task& task) const {
  const ReadMethod method = task.read_method();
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
  out.put(SourceTag::file, path_, name_start_, identity_);
}

std::shared_ptr<const FileSource> FileSource::unpack(Unpacker& in) {
  auto path = in.get<std::string>();
  const auto name_start = in.get<std::size_t>();
  auto source = std::make_shared<FileSource>(std::move(path), name_start, in.get<os::Identity>());
  source->is_unpacked_ = true;
  return source;
}

void FileSource::read_from(const os::File& file, std::span<const ByteRequest> requests) const {
  for (const auto& [offset, out] : requests) {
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
  if (now == identity_) return;
  const std::string how = now.size != identity_.size
                              ? fmt::format("it had {} bytes, and now has {}", size(), now.size)
                          : now.inode != identity_.inode ? "another file has taken its name"
                                                         : "it has been written to";
  fail_on(ErrorKind::io, name(), "changed after it was opened: {}.\n{}", how,
          is_unpacked_ ? "Either that, or the process that opened it sees a different folder."
                       : "Open it again.");
}

OpenFile::OpenFile(const std::string& path, const std::string& current_folder)
    : file_(open_existing(path)) {
  const os::Status status = file_.status();
  if (status.type != os::FileType::regular) {
    fail_on(path, "is {}, not a regular file.",
            status.type == os::FileType::folder ? "a folder" : "a pipe or a device");
  }
  std::string absolute = path.starts_with('/') ? path : os::join(current_folder, path);
  const std::size_t name_start = absolute.size() - path.size();
  lasting_ = std::make_shared<FileSource>(std::move(absolute), name_start, status.identity);
}

void OpenFile::read(std::span<const ByteRequest> requests, const Task& /*task*/) const {
  lasting_->read_from(file_, requests);
}

}  // namespace shardwise
