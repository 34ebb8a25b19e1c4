#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/json.hpp"
#include "formats/manifest.hpp"

// What a Writer's journal says: the folder as of the last commit. Until the writer closes, its new
// shards lie beside the journal, and the visible files stay as they were. See docs/formats.md.

namespace shardwise {

struct GrowingArray {
  /// Of its subfolder. Empty for a folder of one array.
  std::string name;
  /// As it will be published, but for its state.
  Manifest manifest;
  /// The first so many files are visible already.
  std::size_t kept = 0;
  /// Of the saved array that it extends or replaces. Empty if there was none.
  std::string old_digest{};

  /// It leaves room for any number of rows, so that the data never moves.
  [[nodiscard]] std::uint64_t header_size(std::size_t file) const;
};

struct Growth {
  /// The folder of the writer.
  std::string root;
  /// It tells this writer's hidden files from those of the next.
  std::string token;
  std::string state{empty_state};
  std::vector<GrowingArray> arrays{};
  /// The names of the earlier arrays that are to go.
  std::vector<std::string> replaced{};

  /// Nothing unless a writer has committed there, and has not closed.
  static std::optional<Growth> read(const std::string& root);
  static Growth replay(const std::string& root, const std::vector<Json>& entries);

  /// The folder that an array of this name is published in.
  [[nodiscard]] std::string home_of(const std::string& name) const;
  /// A new file's name in the journal's folder.
  [[nodiscard]] std::string hidden_name(std::size_t array, std::size_t file) const;

  [[nodiscard]] Json summary() const;
  /// What has changed, if each array's files before `firsts[i]` have not.
  [[nodiscard]] Json change(const std::vector<std::size_t>& firsts, bool with_state) const;
};

/// Whether an array can go by this name, which is that of a subfolder.
bool is_array_name(const std::string& name);

}  // namespace shardwise
