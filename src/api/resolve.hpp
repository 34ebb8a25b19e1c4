#pragma once

#include <optional>
#include <string>
#include <vector>

// What the text of a SOURCE means.

namespace shardwise {

struct Location {
  enum class Kind { file, folder, glob };

  Kind kind;
  std::string path;
  /// The array's name within an archive.
  std::optional<std::string> key{};
};

Location resolve(const std::string& source);

struct Matches {
  /// All files or all folders, and at least one, in no order.
  std::vector<std::string> paths;
  Location::Kind kind;
};

Matches expand_glob(const std::string& pattern);

}  // namespace shardwise
