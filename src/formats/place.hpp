#pragma once

#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>
#include "base/os/file.hpp"
#include "storage/source.hpp"

// Folders and files, on this machine or behind an address. The rules for what a folder means are
// written once, against this.

namespace shardwise {

/// A path or an address, fit for a message or a report: without a password or a query.
std::string shown(const std::string& path);

struct OpenedFile {
  /// For the header. It may hold a descriptor, or the opening's task, so let it go soon.
  std::shared_ptr<const Source> now;
  /// The same bytes, for keeping.
  std::shared_ptr<const Source> lasting;
};

/// The files of a folder, as they are once any commit that has begun is carried out.
class Folder {
 public:
  explicit Folder(const std::string& path) : name_(shown(path)) {}
  Folder(const Folder&) = delete;
  Folder& operator=(const Folder&) = delete;
  virtual ~Folder() = default;

  /// For messages.
  [[nodiscard]] const std::string& name() const { return name_; }
  /// In no order. Where there is no listing, those that a manifest or a model's own names reveal.
  [[nodiscard]] virtual const std::vector<std::string>& list() const = 0;
  /// The names of the folders in it that are not hidden, in no order. `list` may have links to
  /// them.
  [[nodiscard]] virtual std::vector<std::string> folders() const { return {}; }
  /// Where there is no listing, this finds a file that `list` does not.
  [[nodiscard]] virtual bool has(std::string_view file) const = 0;
  /// What to open. It may hold a secret.
  [[nodiscard]] virtual std::string path_of(std::string_view file) const = 0;
  /// The whole of a small file, or nothing if it is missing.
  [[nodiscard]] virtual std::optional<std::string> read(std::string_view file) const = 0;
  [[nodiscard]] virtual bool is_mid_commit() const { return false; }
  /// False if a writer is known to have got in: what was read may be a mixture.
  [[nodiscard]] virtual bool is_current() const { return true; }

 private:
  std::string name_;
};

/// Safe from any thread. Its folders are for one thread, and must not outlive it.
class Place {
 public:
  Place() = default;
  Place(const Place&) = delete;
  Place& operator=(const Place&) = delete;
  virtual ~Place() = default;

  [[nodiscard]] virtual bool is_remote() const = 0;
  [[nodiscard]] Latency latency() const { return is_remote() ? network_latency : Latency(); }
  [[nodiscard]] virtual bool can_list(const std::string& folder) const = 0;
  /// Empty if there is nothing at the path. To spare a request, a remote place may go by the name
  /// alone, and leave it to opening to find that nothing is there.
  [[nodiscard]] virtual std::optional<os::FileType> type_of(const std::string& path) const = 0;
  /// Never a guess.
  [[nodiscard]] virtual bool exists(const std::string& path) const = 0;
  /// The file `name` in the folder that holds the file `path`.
  [[nodiscard]] virtual std::string beside(const std::string& path,
                                           std::string_view name) const = 0;
  /// The paths that match a shell pattern, in no order.
  [[nodiscard]] virtual std::vector<std::string> glob(const std::string& pattern) const = 0;
  /// `key` is the file that a writer replaces last.
  [[nodiscard]] virtual std::unique_ptr<const Folder> folder(const std::string& path,
                                                             std::string_view key) const = 0;
  [[nodiscard]] virtual OpenedFile open(const std::string& path) const = 0;
  /// For one of many that are opened at once, which an error in another should stop.
  [[nodiscard]] virtual OpenedFile open_within(const Task& /*task*/,
                                               const std::string& path) const {
    return open(path);
  }
};

/// The whole of a sidecar or an index.
std::string read_small_file(const Place& place, const std::string& path);

/// Every place, for the length of one opening. A server is not asked the same thing twice in that
/// time, and a relative path is taken from one folder.
class Places {
 public:
  /// Whatever waits for a server stops when `task` does. `maps_files` is `OpenOptions::mmap`.
  explicit Places(const Task& task = {}, bool maps_files = false);

  [[nodiscard]] const Task& task() const { return task_; }
  [[nodiscard]] const Place& of(std::string_view path) const;

 private:
  Task task_;
  std::unique_ptr<const Place> local_;
  std::unique_ptr<const Place> remote_;
};

/// It remembers each listing and each file that it has opened.
std::unique_ptr<const Place> make_remote_place(const Task& task);

/// Throws "ADDRESS PROBLEM", and says how to name files where there is no listing.
[[noreturn]] void fail_for_no_listing(const std::string& address, const std::string& folder,
                                      std::string_view problem);

}  // namespace shardwise
