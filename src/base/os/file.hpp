#pragma once

#include <cerrno>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

// Every call that the library makes to a file system is in file.cpp. Each retries on EINTR and on
// short counts, and otherwise throws an error that names the action, the path and the cause.

namespace shardwise::os {

/// Tells one version of a file from the next.
struct Identity {
  std::uint64_t inode = 0;
  std::uint64_t size = 0;
  std::int64_t modified_seconds = 0;
  std::int64_t modified_nanoseconds = 0;

  friend bool operator==(const Identity&, const Identity&) = default;
};

enum class FileType { regular, folder, other };

struct Status {
  FileType type = FileType::other;
  Identity identity;
};

/// Throws "cannot ACTION PATH: CAUSE."
[[noreturn]] void fail_call(std::string_view action, const std::string& path, int number = errno);

class File {
 public:
  static File open(const std::string& path);
  /// Empty if there is no such file.
  static std::optional<File> try_open(std::string path);
  /// Fails if the file exists.
  static File create(const std::string& path);
  static File open_for_writing(const std::string& path);
  /// Empty if the folder is missing.
  static std::optional<File> try_open_or_create(std::string path);
  /// An empty file for `try_lock`, which is made if it is missing and may be another user's.
  static File open_shared_lock(const std::string& path);
  /// For reads that go round the page cache, whose offsets, sizes and memory are in whole pages.
  static File open_uncached(const std::string& path);

  File(File&& other) noexcept
      : descriptor_(std::exchange(other.descriptor_, -1)), path_(std::move(other.path_)) {}
  File& operator=(File&& other) noexcept;
  File(const File&) = delete;
  File& operator=(const File&) = delete;
  ~File();

  [[nodiscard]] const std::string& path() const { return path_; }
  [[nodiscard]] int descriptor() const { return descriptor_; }
  [[nodiscard]] Status status() const;

  /// Returns less than `out.size()` only at the end of the file.
  [[nodiscard]] std::size_t read_at(std::uint64_t offset, std::span<std::byte> out) const;
  /// Asks the kernel to read further ahead.
  void expect_long_reads() const;
  /// Asks the kernel to start fetching a range, and does not wait for it.
  void announce(std::uint64_t offset, std::uint64_t size) const;
  /// Asks the kernel to drop what it has cached of the file.
  void evict() const;
  void write_at(std::uint64_t offset, std::span<const std::byte> bytes) const;
  /// Starts sending a range to the disk, so that `sync` has less to wait for.
  void start_writeback(std::uint64_t offset, std::uint64_t size) const;
  void truncate(std::uint64_t size) const;
  void make_executable() const;
  void sync() const;
  /// Takes the exclusive lock, unless someone else has it. Closing the file releases it.
  [[nodiscard]] bool try_lock() const;
  void unlock() const noexcept;
  /// After writing, call this: a network file system may report a lost write only here.
  void close();

 private:
  File(int descriptor, std::string path) : descriptor_(descriptor), path_(std::move(path)) {}
  static File open_with(const std::string& path, int flags, std::string_view action);
  static std::optional<File> try_open_with(std::string path, int flags, std::string_view action);

  int descriptor_;
  std::string path_;
};

/// Follows symbolic links. Empty if there is nothing at the path.
std::optional<Status> status(const std::string& path);
bool is_same_file(const std::string& a, const std::string& b);
/// All that is not a folder, in no order.
std::vector<std::string> list_files(const std::string& folder);
/// False if none of its entries is a symbolic link. It may be true on file systems that do not
/// tell.
bool may_hold_links(const std::string& folder);
/// The paths that match a shell pattern, in no order.
std::vector<std::string> glob(const std::string& pattern);
/// Whether a name matches a shell pattern, with slashes and dots like any other character.
bool name_matches(const std::string& pattern, const std::string& name);
std::string current_folder();
std::string absolute(const std::string& path);
/// Empty if the path is not a symbolic link.
std::optional<std::string> read_link(const std::string& path);

/// The whole of a small file, even one that reports no size (as in /proc). Empty if it is missing.
std::optional<std::string> read_file(const std::string& path);
/// Creates a file that must not exist yet. It is not synced.
void write_new_file(const std::string& path, std::string_view content);

/// Writes into a file that exists, and starts sending the bytes to the disk if they are many.
void write_part(const std::string& path, std::uint64_t offset, std::span<const std::byte> bytes);

/// Makes the missing parents too, durably. Returns the folders that it made, outermost first.
std::vector<std::string> make_folders(const std::string& folder);
/// A new private folder whose path begins with `prefix`.
std::string make_unique_folder(const std::string& prefix);
/// Makes the folder's entries durable.
void sync_folder(const std::string& folder);
/// Makes all that is under the folder durable, whoever wrote it. It follows no link.
void sync_tree(const std::string& folder);
void rename(const std::string& from, const std::string& to);
/// False if the file system has no hard links.
bool try_link(const std::string& from, const std::string& to);
/// False if the name is taken, or the file system has no symbolic links.
bool try_symlink(const std::string& target, const std::string& path);
/// A file that is already missing is no error, nor is one that NFS will remove when it is closed.
void remove_file(const std::string& path);
bool remove_folder_if_empty(const std::string& folder);

/// For tidying up, whose failure must not hide a result or another error.
template <class Step>
void try_quietly(const Step& step) noexcept {
  try {
    step();
  } catch (...) {  // NOLINT(bugprone-empty-catch): the next writer clears what is left
  }
}

/// Who may use a file. It is copied to a replacement, which must be open to nobody else.
struct Permissions {
  /// With the set-ID and sticky bits.
  std::uint32_t mode = 0;
  std::uint32_t owner = 0;
  std::uint32_t group = 0;
  /// The POSIX access list, as the system stores it. With one, the group's bits are only a mask.
  std::string access_list{};

  friend bool operator==(const Permissions&, const Permissions&) = default;
};

/// A file that is created under a name with this ending is its owner's alone from the start.
inline constexpr std::string_view private_suffix = ".private.partial";

/// What both allow.
Permissions narrowest(const Permissions& a, const Permissions& b);
/// Gives the file the mode, and the group and the owner where that is allowed. A group that cannot
/// be kept loses its rights, which would otherwise go to another.
void give(const File& file, Permissions wanted);
/// Takes all rights from everyone but the owner.
void make_private(const std::string& path);
/// For its owner.
void make_writable(const std::string& path);
/// Takes from a folder's group and others whatever `limit` does not give them.
void narrow_to(const std::string& path, const Permissions& limit);
/// Closes a subfolder to all but its owner, if what is written there could otherwise be read by
/// someone who may not read every file of the folder above.
void shield(const std::string& subfolder);
/// Lets whoever may enter the folder above enter this one.
void unshield(const std::string& subfolder);

// The system's calls, which are in file.cpp. A change is false if it is not allowed, or if the file
// system has no such thing.

/// Follows symbolic links. Empty if there is nothing at the path.
std::optional<Permissions> permissions_of(const std::string& path);
Permissions permissions_of(const File& file);
bool try_set_mode(const File& file, std::uint32_t mode);
bool try_set_group(const File& file, std::uint32_t group);
bool try_set_owner(const File& file, std::uint32_t owner);
bool try_set_access_list(const File& file, const std::string& list);

}  // namespace shardwise::os
