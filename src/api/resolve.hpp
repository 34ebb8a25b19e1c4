#pragma once

#include <optional>
#include <string>
#include <vector>

// What the text of a SOURCE means.

namespace shardwise {

struct Location {
  std::string path;
  bool is_folder = false;
  /// The array's name within an archive.
  std::optional<std::string> key{};
};

/// The files and folders that a source stands for, in order. There is at least one.
std::vector<Location> resolve(const std::string& source, bool allow_gaps);

}  // namespace shardwise
