#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "base/os/file.hpp"
#include "base/os/lock.hpp"
#include "shardwise/execution.hpp"
#include "tools/sweep/cohort.hpp"
#include "tools/sweep/outside_outputs.hpp"

namespace shardwise::sweep {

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
  /// With `overwrite` it replaces whatever else is in the way, and resumes this cohort all the
  /// same.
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
  struct Tenant {
    /// Empty unless it is a sweep's.
    std::optional<Json> manifest{};
    bool is_this_cohort = false;
  };

  [[nodiscard]] std::string folder_of(std::size_t who, std::string_view name) const;
  [[nodiscard]] std::set<std::string> outside_outputs() const;
  [[nodiscard]] std::vector<std::string> result_files() const;
  /// Throws if there is something in the way that may not be replaced.
  [[nodiscard]] Tenant find_tenant(const std::string& shown, const Json& manifest) const;
  void evict(const Tenant& tenant);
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
