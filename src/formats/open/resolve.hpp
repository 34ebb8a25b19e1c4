#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "formats/place.hpp"
#include "shardwise/execution.hpp"

// What the text of a SOURCE means.

namespace shardwise {

struct Location {
  enum class Kind { file, folder, glob };

  Kind kind;
  /// An address may hold a secret: messages take `shown(path)`.
  std::string path;
  /// The array's name within an archive.
  std::optional<std::string> key{};
};

/// One location, or one for each number of a range. A raw file is known by neither its name nor its
/// content, so with `is_raw` a web address is taken for a file.
std::vector<Location> resolve_all(const Places& places, const std::string& source,
                                  bool is_raw = false);
/// A range counts as a glob.
Location resolve(const std::string& source);

struct Matches {
  /// All files or all folders, and at least one, in no order.
  std::vector<std::string> paths;
  Location::Kind kind;
  /// As it was matched, with the folders that exist escaped.
  std::string pattern;
  /// Files that it matches too, but whose extensions are not ours.
  std::vector<std::string> ignored{};
};

Matches expand_glob(const Places& places, const std::string& pattern);

}  // namespace shardwise
