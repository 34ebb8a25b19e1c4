#pragma once

#include <cstdint>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/json.hpp"
#include "base/os/file.hpp"

namespace shardwise::os {

inline constexpr std::string_view journal_name = "journal";

/// A hidden folder of files that grow, and a log that says how much of them counts. An entry is
/// written only once the files are durable, so after any crash the log vouches for nothing that was
/// lost. What the files hold beyond it means nothing. The caller holds the lock of the folder
/// above.
class Journal {
 public:
  /// The entries, or nothing if there is no log. A last one that a crash has torn is dropped.
  static std::optional<std::vector<Json>> read(const std::string& folder);
  static std::vector<Json> parse(const std::string& path, std::string_view text);
  /// The log goes first, and for good: it must never vouch for a later writer's files.
  static void remove(const std::string& folder);

  /// Nothing is made until it is needed. New files get `permissions`, if there are any.
  explicit Journal(std::string folder, std::optional<Permissions> permissions = {})
      : folder_(std::move(folder)), permissions_(std::move(permissions)) {}

  [[nodiscard]] std::string path_of(std::string_view name) const;
  /// In place of any file of that name.
  void create(std::string_view name, std::string_view content = {});
  void write(std::string_view name, std::uint64_t offset, std::span<const std::byte> bytes);

  /// Whether the next entry must be a summary, which stands for all before it. That holds for this
  /// object's first, and whenever the log has grown to be mostly history.
  [[nodiscard]] bool wants_summary() const;
  /// Makes all that has been written durable, and then `entry`.
  void commit(const Json& entry);

 private:
  std::string folder_;
  std::optional<Permissions> permissions_;
  std::set<std::string, std::less<>> unsynced_;
  bool has_new_names_ = false;
  std::uint64_t size_ = 0;
  std::uint64_t summary_size_ = 0;
};

}  // namespace shardwise::os
