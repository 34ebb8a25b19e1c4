#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <unordered_set>
#include <vector>

#include "base/os/file.hpp"
#include "base/os/lock.hpp"
#include "base/os/path.hpp"
#include "shardwise/execution.hpp"

// Replacing a set of files in a folder, whole or not at all. The protocol is explained at the top
// of publication.cpp.

namespace shardwise::os {

/// The folder in which a `Publication` keeps new files until they are installed.
inline constexpr std::string_view stage_name = ".shardwise-stage";

/// The folder in which a `Writer` keeps its journal and its new shards, until it closes.
inline constexpr std::string_view rows_folder_name = ".shardwise-rows";
inline std::string rows_folder(std::string_view root) { return join(root, rows_folder_name); }

/// The folder that really holds this one, as simply as it can be written.
std::string folder_above(const std::string& folder);

/// Where a staged file is to go. Empty for a path that is not in a stage.
inline std::optional<std::string> installed_path(std::string_view path) {
  const std::string folder = parent(path);
  if (file_name(folder) != stage_name) return std::nullopt;
  return join(parent(folder), file_name(path));
}

struct Change {
  /// Staged files, installed in this order. Put the key file last.
  std::vector<std::string> install;
  /// Old files, those about to be replaced too, removed in this order. Put the key file first.
  std::vector<std::string> remove;
  /// Staged files that keep their own permissions, where those are narrower than the old files'.
  std::vector<std::string> never_widened{};
};

/// The writer's side. Unless `commit` is reached, destroying it leaves the folder as it was.
class Publication {
 public:
  /// What to do about a `Writer` that died, whose journal would hide whatever is published now.
  enum class Unclosed : std::uint8_t { refuse, allow };

  /// Makes the folder, takes its lock, and finishes or clears what an earlier publication left.
  explicit Publication(std::string folder, Unclosed unclosed = Unclosed::refuse);
  /// Of a subfolder, even one that is reserved, for whoever has the folder above.
  Publication(const Publication& above, std::string_view name)
      : Publication(join(above.folder_, name), Unclosed::refuse, true) {}
  Publication(const Publication&) = delete;
  Publication& operator=(const Publication&) = delete;
  ~Publication();

  /// Keeps all other writers out of a subfolder until the rows folder is removed, even if this
  /// process dies.
  void reserve(std::string_view name) const;

  [[nodiscard]] const std::string& folder() const { return folder_; }
  /// Makes the stage.
  void begin() const;
  /// Where to write the file that is to be published under `name`.
  [[nodiscard]] std::string staged(std::string_view name) const;
  /// A new file takes the permissions of its namesake, or else what all of `change.remove` allow.
  /// The progress callback is called just before the moment of commitment, and may still cancel.
  void commit(const Change& change, const Execution& execution);

 private:
  Publication(std::string folder, Unclosed unclosed, bool may_be_reserved);

  void lock();
  void release() noexcept;
  void carry_out(const Change& change) const;
  void clear_stage() const;

  std::string folder_;
  std::string stage_;
  std::vector<std::string> made_folders_;
  Lock lock_;
};

/// The reader's side: a folder as it is once any commit that has begun is carried out.
class FolderView {
 public:
  FolderView(std::string folder, std::string_view key);

  [[nodiscard]] const std::string& folder() const { return folder_; }
  [[nodiscard]] std::vector<std::string> list() const;
  /// Where the file is now. Open it with `open_published`.
  [[nodiscard]] std::string path_of(const std::string& name) const;
  /// The whole of a small file, or nothing if it is missing.
  [[nodiscard]] std::optional<std::string> read(const std::string& name) const;
  [[nodiscard]] bool is_mid_commit() const { return record_.has_value(); }
  /// False if a writer has got in since the view was made: what was read may be a mixture.
  [[nodiscard]] bool is_current() const;

 private:
  std::string folder_;
  std::string key_path_;
  std::optional<Identity> key_;
  std::optional<std::string> record_;
  std::unordered_set<std::string> installed_;
  std::unordered_set<std::string> removed_;
};

/// For staging a file that must outlive a commit that fails, which clears the stage.
void link_or_copy(const std::string& from, const std::string& to);

/// Opens a file, following it if it was staged and has since been installed.
std::optional<File> open_published(const std::string& path);

enum class IfExists { replace, refuse };
constexpr IfExists replace_if(bool overwrite) {
  return overwrite ? IfExists::replace : IfExists::refuse;
}

/// A file of ordinary output, which appears under its name only once it is complete. It takes
/// the permissions of a file that it replaces, and until then is its owner's alone.
class PendingFile {
 public:
  explicit PendingFile(std::string path, IfExists if_exists = IfExists::replace);
  PendingFile(const PendingFile&) = delete;
  PendingFile& operator=(const PendingFile&) = delete;
  ~PendingFile();

  /// Removes what dead writers left in a folder. Making a `PendingFile` there does so too.
  static void clear_leftovers(const std::string& folder) noexcept;

  [[nodiscard]] const std::string& staged() const { return staged_; }
  /// Makes the staged file durable, and does all else that may fail before it appears. `commit`
  /// does so too: this is for files that should appear together.
  void finish();
  /// The progress callback is called just before the file appears, and may still cancel.
  void commit(const Execution& execution = {});
  /// Writes the staged file, and commits it.
  void commit_text(std::string_view content, const Execution& execution = {});

 private:
  void require_absent() const;

  std::string path_;
  IfExists if_exists_;
  std::optional<Lock> lock_;
  std::string staged_;
  std::optional<Permissions> replaced_;
  bool is_finished_ = false;
};

/// Taken as a path, "s3://bucket/x" would make a folder called "s3:".
void require_local(const std::string& path);

/// The last chance to cancel. Short work may have reported no progress at all until now.
void announce_commit(const Execution& execution);

}  // namespace shardwise::os
