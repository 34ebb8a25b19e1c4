#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "base/os/file.hpp"
#include "base/os/lock.hpp"
#include "shardwise/execution.hpp"
#include "tools/sweep/cohort.hpp"

namespace shardwise::sweep {

/// The files beyond the sweep's own folders that are removed before each sample. A record in the
/// output folder tells those that a sample left from any that were put there by someone else.
class OutsideOutputs {
 public:
  OutsideOutputs(std::string record, std::set<std::string> paths)
      : record_(std::move(record)), paths_(std::move(paths)) {}
  OutsideOutputs(const OutsideOutputs&) = delete;
  OutsideOutputs& operator=(const OutsideOutputs&) = delete;
  /// After `claim`, records what is there.
  ~OutsideOutputs();

  /// Throws if there is a file that this sweep did not write. After a kill nothing tells who wrote
  /// a file, and those are returned.
  std::vector<std::string> require_free() const;
  /// Moves those aside. From now on, whatever appears is the sweep's.
  void claim(bool overwrite);
  /// Records the files that are there now as the sweep's.
  void record_as_ours() const;

 private:
  std::string record_;
  std::set<std::string> paths_;
  bool is_claimed_ = false;
};

inline constexpr std::string_view journal_file = "journal.jsonl";
inline constexpr std::string_view json_file = "results.json";
inline constexpr std::string_view csv_file = "results.csv";
/// What `sweep load` writes.
inline constexpr std::string_view settings_file = "settings.json";
inline constexpr std::string_view page_file = "report.html";

/// A sweep's output folder, which one runner has at a time and which belongs to one cohort.
class Workspace {
 public:
  /// Freezes the executable and writes the manifest, or checks the cohort against the one there.
  /// `overwrite` replaces another cohort's results. This cohort's are resumed either way.
  Workspace(const std::string& folder, const Cohort& cohort, bool overwrite = false,
            const Execution& execution = {});

  /// Absolute.
  [[nodiscard]] std::string path_of(std::string_view name) const;
  [[nodiscard]] Paths paths() const;
  [[nodiscard]] Paths paths(std::size_t who) const;

  /// Where the files went that a replaced cohort's programs had left.
  [[nodiscard]] const std::optional<std::string>& set_aside() const { return set_aside_; }

  /// Before anything runs. Throws if a sample would remove a file that the sweep did not write.
  void claim_outputs() { outputs_.claim(overwrite_); }
  /// Throws if a file that is part of the cohort has changed since this was made.
  void require_unchanged() const;
  /// Waits for the device, calling `waiting` meanwhile, and holds it for as long as the result
  /// lives.
  [[nodiscard]] std::shared_ptr<void> lock_device(const std::function<void()>& waiting) const;

 private:
  struct Pinned {
    std::string path;
    os::Identity identity;
  };

  /// What the folder holds.
  struct Contents {
    /// Empty unless it is a sweep's.
    std::optional<Json> manifest{};
    bool is_this_cohort = false;
  };

  [[nodiscard]] std::string folder_of(std::size_t who, std::string_view name) const;
  [[nodiscard]] std::set<std::string> outside_outputs() const;
  [[nodiscard]] std::vector<std::string> result_files() const;
  /// Throws if there is something in the way that may not be replaced.
  [[nodiscard]] Contents inspect_folder(const std::string& shown, const Json& manifest) const;
  void remove_old_results(const Contents& contents);
  void upgrade(const Json& manifest) const;
  std::string pin(const std::string& path);
  void freeze(const std::string& digest) const;

  const Cohort& cohort_;
  std::string folder_;
  bool overwrite_;
  os::Lock lock_;
  OutsideOutputs outputs_;  // After the lock, under which it writes its last record.
  std::optional<std::string> set_aside_;
  std::vector<Pinned> pinned_;
};

}  // namespace shardwise::sweep
