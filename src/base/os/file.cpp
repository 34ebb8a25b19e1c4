#include "base/os/file.hpp"

#include <dirent.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <glob.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <sys/xattr.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <climits>
#include <cstdio>
#include <cstdlib>
#include <memory>
#include <ranges>
#include <system_error>

#include "base/arithmetic.hpp"
#include "base/os/path.hpp"
#include "base/scheme.hpp"
#include "base/text.hpp"

namespace shardwise::os {
namespace {

template <class Call>
auto retry(const Call& call) {
  auto result = call();
  while (result == -1 && errno == EINTR) result = call();
  return result;
}

bool errno_is(std::initializer_list<int> numbers) {
  return std::ranges::find(numbers, errno) != numbers.end();
}

/// The system would stop at a NUL, and so act on another path than the one given.
const char* c_path(const std::string& path) {
  if (path.find('\0') != std::string::npos) fail("a path holds a NUL character.");
  return path.c_str();
}

struct stat stat_of(const File& file) {
  struct stat raw {};
  if (retry([&] { return ::fstat(file.descriptor(), &raw); }) == 0) return raw;
  fail_call("examine", file.path());
}

/// Empty if there is nothing at the path.
std::optional<struct stat> stat_of(const std::string& path) {
  struct stat raw {};
  if (retry([&] { return ::stat(c_path(path), &raw); }) == 0) return raw;
  if (!errno_is({ENOENT, ENOTDIR, ENAMETOOLONG})) fail_call("examine", path);
  return std::nullopt;
}

Status to_status(const struct stat& raw) {
  const FileType type = S_ISREG(raw.st_mode)   ? FileType::regular
                        : S_ISDIR(raw.st_mode) ? FileType::folder
                                               : FileType::other;
  return {type,
          {raw.st_ino, static_cast<std::uint64_t>(raw.st_size), raw.st_mtim.tv_sec,
           raw.st_mtim.tv_nsec}};
}

DIR* open_folder(const char* path) {
  DIR* stream = ::opendir(path);
  while (stream == nullptr && errno == EINTR) stream = ::opendir(path);
  return stream;
}

/// Null with an errno of 0 at the end.
dirent* next_entry(DIR* stream) {
  for (;;) {
    errno = 0;
    dirent* entry = ::readdir(stream);  // NOLINT(concurrency-mt-unsafe): nobody shares a stream
    if (entry != nullptr || errno != EINTR) return entry;
  }
}

template <class Visit>
void for_each_entry(const std::string& folder, const Visit& visit) {
  const auto close = [](DIR* stream) { ::closedir(stream); };
  const std::unique_ptr<DIR, decltype(close)> stream(open_folder(c_path(folder)), close);
  if (!stream) fail_call("list", folder);
  while (const dirent* entry = next_entry(stream.get())) visit(*entry);
  if (errno != 0) fail_call("list", folder);
}

/// glob treats a failed readdir as the end of the folder, and a failed stat as a missing file.
/// These replace its calls, and keep the error.
struct GlobCalls {
  static inline thread_local int error = 0;

  static void* open(const char* path) {
    DIR* stream = open_folder(path);
    if (stream == nullptr && errno != ENOENT && errno != ENOTDIR) error = errno;
    return stream;
  }
  static dirent* read(void* stream) {
    dirent* entry = next_entry(static_cast<DIR*>(stream));
    if (entry == nullptr && errno != 0) error = errno;
    return entry;
  }
  static void close(void* stream) { ::closedir(static_cast<DIR*>(stream)); }
  template <int (*Call)(const char*, struct stat*)>
  static int examine(const char* path, struct stat* raw) {
    if (retry([&] { return Call(path, raw); }) == 0) return 0;
    if (!errno_is({ENOENT, ENOTDIR, ENAMETOOLONG, ELOOP})) error = errno;
    return -1;
  }
};

/// A file that we may not read cannot be synced, and is skipped.
template <class Sync>
void if_readable(const Sync& sync) {
  try {
    sync();
  } catch (const Error& error) {
    if (error.error_number() != EACCES) throw;
  }
}

void add_folders(const std::string& folder, std::vector<std::string>& made) {
  if (const auto found = status(folder)) {
    if (found->type != FileType::folder) fail_on(folder, "is a file, but a folder is needed.");
    return;
  }
  const std::string above = parent(folder);
  if (above != folder) add_folders(above, made);
  if (retry([&] { return ::mkdir(c_path(folder), 0777); }) == 0) {
    made.push_back(folder);
  } else if (const int number = errno; number != EEXIST || !status(folder)) {
    fail_call("create", folder, number);
  }
  if_readable([&] { sync_folder(above); });
}

constexpr const char* access_list_name = "system.posix_acl_access";

/// `get` is getxattr for the file, given a buffer and its size.
template <class Get>
Permissions to_permissions(const struct stat& raw, const std::string& path, const Get& get) {
  std::string list;
  ssize_t size = retry([&] { return get(nullptr, 0); });
  if (size > 0) {
    list.resize(static_cast<std::size_t>(size));
    size = retry([&] { return get(list.data(), list.size()); });
  }
  if (size == -1 && !errno_is({ENODATA, EOPNOTSUPP, ENOSYS})) fail_call("examine", path);
  list.resize(size == -1 ? 0 : static_cast<std::size_t>(size));
  return {raw.st_mode & 07777, raw.st_uid, raw.st_gid, std::move(list)};
}

template <class Call>
bool try_change(const File& file, const Call& call) {
  if (retry(call) == 0) return true;
  // EINVAL is for a user or a group that a container does not map.
  if (errno_is({EPERM, EACCES, EINVAL, EOPNOTSUPP, ENOSYS})) return false;
  fail_call("set the permissions of", file.path());
}

// With O_NONBLOCK, opening a named pipe returns at once. It changes nothing for a regular file.
constexpr int reading = O_RDONLY | O_NONBLOCK;

}  // namespace

void fail_call(std::string_view action, const std::string& path, int number) {
  const ErrorKind kind = number == ENOENT   ? ErrorKind::not_found
                         : number == EEXIST ? ErrorKind::exists
                                            : ErrorKind::io;
  const std::string cause = std::generic_category().message(number);
  const char* advice = number == ESTALE ? "\nAnother machine may have replaced it." : "";
  const std::string name = without_secrets(path);  // It may have been meant as an address.
  throw Error(kind, fmt::format("cannot {} {}: {}.{}", action, name, cause, advice), name, number);
}

std::optional<File> File::try_open_with(std::string path, int flags, std::string_view action) {
  const mode_t mode = path.ends_with(private_suffix) ? 0600 : 0666;
  const int descriptor = retry([&] { return ::open(c_path(path), flags | O_CLOEXEC, mode); });
  if (descriptor != -1) return File(descriptor, std::move(path));
  if (errno != ENOENT) fail_call(action, path);
  return std::nullopt;
}

File File::open_with(const std::string& path, int flags, std::string_view action) {
  auto file = try_open_with(path, flags, action);
  if (!file) fail_call(action, path, ENOENT);
  return std::move(*file);
}

File File::open(const std::string& path) { return open_with(path, reading, "open"); }

std::optional<File> File::try_open(std::string path) {
  return try_open_with(std::move(path), reading, "open");
}

File File::create(const std::string& path) {
  return open_with(path, O_WRONLY | O_CREAT | O_EXCL, "create");
}

File File::open_for_writing(const std::string& path) {
  return open_with(path, O_WRONLY, "write to");
}

std::optional<File> File::try_open_or_create(std::string path) {
  return try_open_with(std::move(path), O_RDWR | O_CREAT | O_NOFOLLOW, "create");
}

File File::open_shared_lock(const std::string& path) {
  // NFS locks only what is open for writing. Elsewhere, reading another user's file is enough.
  constexpr int writing = O_RDWR | O_NONBLOCK | O_NOFOLLOW;
  try {
    // In /tmp, the system refuses O_CREAT on another user's file even though it exists.
    if (auto file = try_open_with(path, writing, "open")) return std::move(*file);
  } catch (const Error& error) {
    const int number = error.error_number();
    if (number != EACCES && number != EPERM && number != EROFS && number != EISDIR) throw;
    return open_with(path, reading | O_NOFOLLOW, "open");
  }
  File file = open_with(path, writing | O_CREAT, "create");
  // Whatever the umask is. It fails if another user was first.
  retry([&] { return ::fchmod(file.descriptor_, 0666); });
  return file;
}

File File::open_uncached(const std::string& path) {
  return open_with(path, reading | O_DIRECT, "open for uncached reads");
}

void File::evict() const { ::posix_fadvise(descriptor_, 0, 0, POSIX_FADV_DONTNEED); }

void File::make_executable() const {
  const mode_t mode = permissions_of(*this).mode;
  if (retry([&] { return ::fchmod(descriptor_, mode | (mode & 0444) >> 2); }) == -1) {
    fail_call("make executable", path_);
  }
}

File& File::operator=(File&& other) noexcept {
  std::swap(descriptor_, other.descriptor_);
  std::swap(path_, other.path_);
  return *this;
}

File::~File() {
  if (descriptor_ != -1) ::close(descriptor_);
}

void File::close() {
  // The descriptor is gone even after EINTR, so this call is never repeated.
  if (::close(std::exchange(descriptor_, -1)) == -1 && errno != EINTR) fail_call("write to", path_);
}

Status File::status() const { return to_status(stat_of(*this)); }

std::size_t File::read_at(std::uint64_t offset, std::span<std::byte> out) const {
  std::size_t done = 0;
  while (done < out.size()) {
    const ssize_t count = retry([&] {
      return ::pread(descriptor_, &out[done], out.size() - done, static_cast<off_t>(offset + done));
    });
    if (count == -1) fail_call("read", path_);
    if (count == 0) break;
    done += static_cast<std::size_t>(count);
  }
  return done;
}

void File::expect_long_reads() const { ::posix_fadvise(descriptor_, 0, 0, POSIX_FADV_SEQUENTIAL); }

void File::announce(std::uint64_t offset, std::uint64_t size) const {
  ::posix_fadvise(descriptor_, static_cast<off_t>(offset), static_cast<off_t>(size),
                  POSIX_FADV_WILLNEED);
}

void File::write_at(std::uint64_t offset, std::span<const std::byte> bytes) const {
  while (!bytes.empty()) {
    const ssize_t count = retry([&] {
      return ::pwrite(descriptor_, bytes.data(), bytes.size(), static_cast<off_t>(offset));
    });
    if (count <= 0) fail_call("write to", path_, count == 0 ? ENOSPC : errno);
    bytes = bytes.subspan(static_cast<std::size_t>(count));
    offset += static_cast<std::uint64_t>(count);
  }
}

void File::start_writeback(std::uint64_t offset, std::uint64_t size) const {
  // Only a hint: `sync` reports whatever goes wrong.
  ::sync_file_range(descriptor_, static_cast<off_t>(offset), static_cast<off_t>(size),
                    SYNC_FILE_RANGE_WRITE);
}

void File::truncate(std::uint64_t size) const {
  if (retry([&] { return ::ftruncate(descriptor_, static_cast<off_t>(size)); }) == -1)
    fail_call("truncate", path_);
}

void File::sync() const {
  if (retry([&] { return ::fsync(descriptor_); }) == -1) fail_call("sync", path_);
}

bool File::try_lock() const {
  if (retry([&] { return ::flock(descriptor_, LOCK_EX | LOCK_NB); }) == 0) return true;
  if (errno != EWOULDBLOCK) fail_call("lock", path_);
  return false;
}

void File::unlock() const noexcept { ::flock(descriptor_, LOCK_UN); }

std::optional<Status> status(const std::string& path) {
  const auto raw = stat_of(path);
  return raw ? std::optional(to_status(*raw)) : std::nullopt;
}

std::optional<Permissions> permissions_of(const std::string& path) {
  const auto raw = stat_of(path);
  if (!raw) return std::nullopt;
  return to_permissions(*raw, path, [&](char* out, std::size_t size) {
    return ::getxattr(path.c_str(), access_list_name, out, size);
  });
}

Permissions permissions_of(const File& file) {
  return to_permissions(stat_of(file), file.path(), [&](char* out, std::size_t size) {
    return ::fgetxattr(file.descriptor(), access_list_name, out, size);
  });
}

bool try_set_mode(const File& file, std::uint32_t mode) {
  return try_change(file, [&] { return ::fchmod(file.descriptor(), mode); });
}

bool try_set_group(const File& file, std::uint32_t group) {
  return try_change(file, [&] { return ::fchown(file.descriptor(), ~uid_t{0}, group); });
}

bool try_set_owner(const File& file, std::uint32_t owner) {
  return try_change(file, [&] { return ::fchown(file.descriptor(), owner, ~gid_t{0}); });
}

bool try_set_access_list(const File& file, const std::string& list) {
  return try_change(file, [&] {
    return list.empty()
               ? ::fremovexattr(file.descriptor(), access_list_name)
               : ::fsetxattr(file.descriptor(), access_list_name, list.data(), list.size(), 0);
  });
}

bool is_same_file(const std::string& a, const std::string& b) {
  const auto first = status(a);
  const auto second = status(b);
  return first && second && first->identity == second->identity;
}

bool may_hold_links(const std::string& folder) {
  bool found = false;
  for_each_entry(folder, [&](const dirent& entry) {
    found = found || entry.d_type == DT_LNK || entry.d_type == DT_UNKNOWN;
  });
  return found;
}

std::vector<std::string> list_files(const std::string& folder) {
  std::vector<std::string> names;
  for_each_entry(folder, [&](const dirent& entry) {
    if (entry.d_type == DT_DIR) return;
    if (entry.d_type == DT_UNKNOWN) {
      const auto found = status(join(folder, entry.d_name));
      if (found && found->type == FileType::folder) return;
    }
    names.emplace_back(entry.d_name);
  });
  return names;
}

std::vector<std::string> glob(const std::string& pattern) {
  glob_t found{};
  found.gl_opendir = GlobCalls::open;
  found.gl_readdir = GlobCalls::read;
  found.gl_closedir = GlobCalls::close;
  found.gl_stat = GlobCalls::examine<::stat>;
  found.gl_lstat = GlobCalls::examine<::lstat>;
  const std::unique_ptr<glob_t, decltype(&::globfree)> owner(&found, ::globfree);
  GlobCalls::error = 0;
  // NOLINTNEXTLINE(concurrency-mt-unsafe): only its expansion of "~" is, which is off
  const int result = ::glob(c_path(pattern), GLOB_NOSORT | GLOB_ALTDIRFUNC, nullptr, &found);
  // A folder that cannot be listed must not quietly shrink the result.
  if (GlobCalls::error != 0) fail_call("list", pattern, GlobCalls::error);
  if (result == GLOB_NOMATCH) return {};
  if (result != 0) fail_call("list", pattern, ENOMEM);
  return {found.gl_pathv, found.gl_pathv + found.gl_pathc};
}

bool name_matches(const std::string& pattern, const std::string& name) {
  return ::fnmatch(pattern.c_str(), name.c_str(), 0) == 0;
}

std::string current_folder() {
  const std::unique_ptr<char, decltype(&std::free)> path(::getcwd(nullptr, 0), std::free);
  if (!path) fail_call("find", "the current folder");
  return path.get();
}

std::optional<std::string> read_file(const std::string& path) {
  const auto file = File::try_open(path);
  if (!file) return std::nullopt;
  const Status found = file->status();
  if (found.type != FileType::regular) fail_on(path, "is not a regular file.");
  if (found.identity.size > GiB) fail_on(path, "is over the limit of 1 GiB for a text file.");
  std::string content;
  for (std::size_t room = found.identity.size + 4 * KiB;; room = content.size()) {
    const std::size_t had = content.size();
    content.resize(had + room);
    const std::size_t got =
        file->read_at(had, std::as_writable_bytes(std::span(content)).subspan(had));
    content.resize(had + got);
    if (got < room) return content;
  }
}

void write_part(const std::string& path, std::uint64_t offset, std::span<const std::byte> bytes) {
  File file = File::open_for_writing(path);
  file.write_at(offset, bytes);
  if (bytes.size() >= 65536) file.start_writeback(offset, bytes.size());
  file.close();
}

void write_new_file(const std::string& path, std::string_view content) {
  File file = File::create(path);
  file.write_at(0, std::as_bytes(std::span(content)));
  file.close();
}

std::vector<std::string> make_folders(const std::string& folder) {
  std::vector<std::string> made;
  try {
    add_folders(folder, made);
  } catch (...) {
    for (const std::string& one : std::views::reverse(made)) {
      try_quietly([&] { remove_folder_if_empty(one); });
    }
    throw;
  }
  return made;
}

std::string make_unique_folder(const std::string& prefix) {
  for (;;) {
    std::string path = prefix + "XXXXXX";
    if (::mkdtemp(path.data()) != nullptr) return path;
    if (errno != EINTR) fail_call("create", path);
  }
}

void sync_folder(const std::string& folder) {
  const File file = File::open(folder);
  // Some network file systems have nothing to sync in a folder, and say EINVAL.
  if (retry([&] { return ::fsync(file.descriptor()); }) == -1 && errno != EINVAL) {
    fail_call("sync", folder);
  }
}

void sync_tree(const std::string& folder) {
  for_each_entry(folder, [&](const dirent& entry) {
    const std::string_view name = entry.d_name;
    if (name == "." || name == "..") return;
    const std::string path = join(folder, name);
    const auto found = read_link(path) ? std::nullopt : status(path);
    if_readable([&] {
      if (found && found->type == FileType::folder) sync_tree(path);
      if (!found || found->type != FileType::regular) return;
      if (const auto file = File::try_open(path)) file->sync();
    });
  });
  sync_folder(folder);
}

// When a reply is lost, NFS sends the request again, and reports the failure of the repeat. So
// after ENOENT from rename, or EEXIST from link, only the file under the new name tells.

void rename(const std::string& from, const std::string& to) {
  const auto moved = status(from);
  if (retry([&] { return std::rename(c_path(from), c_path(to)); }) == 0) return;
  const int number = errno;
  const auto found = number == ENOENT && moved ? status(to) : std::nullopt;
  if (!found || found->identity != moved->identity) fail_call("install", to, number);
}

bool try_link(const std::string& from, const std::string& to) {
  if (retry([&] { return ::link(c_path(from), c_path(to)); }) == 0) return true;
  const int number = errno;
  if (number == EEXIST && is_same_file(from, to)) return true;
  if (number != EPERM && number != EOPNOTSUPP && number != ENOSYS) fail_call("create", to, number);
  return false;
}

bool try_symlink(const std::string& target, const std::string& path) {
  if (retry([&] { return ::symlink(c_path(target), c_path(path)); }) == 0) return true;
  if (!errno_is({EEXIST, EPERM, EOPNOTSUPP, ENOSYS})) fail_call("create", path);
  return false;
}

std::optional<std::string> read_link(const std::string& path) {
  std::string target(PATH_MAX, '\0');
  const ssize_t size =
      retry([&] { return ::readlink(c_path(path), target.data(), target.size()); });
  if (size >= 0) return target.substr(0, static_cast<std::size_t>(size));
  if (errno != ENOENT && errno != EINVAL) fail_call("examine", path);
  return std::nullopt;
}

std::string absolute(const std::string& path) {
  if (path.starts_with('/')) return path;
  // Not "..", which means something else after a symbolic link.
  std::string whole = current_folder();
  for (const std::string_view part : split(path, '/')) {
    if (!part.empty() && part != ".") whole = join(whole, part);
  }
  return whole;
}

void remove_file(const std::string& path) {
  if (retry([&] { return ::unlink(c_path(path)); }) == 0 || errno == ENOENT) return;
  if (errno != EBUSY || !file_name(path).starts_with(".nfs")) fail_call("remove", path);
}

bool remove_folder_if_empty(const std::string& folder) {
  if (retry([&] { return ::rmdir(c_path(folder)); }) == 0) return true;
  // It is in use, already gone, a link, a mount point, ".", or in a folder that is not ours.
  if (errno_is({ENOTEMPTY, EEXIST, ENOENT, ENOTDIR, EBUSY, EINVAL, EACCES, EPERM})) return false;
  fail_call("remove", folder);
}

}  // namespace shardwise::os
