#pragma once

#include <functional>
#include <map>
#include <string>

#include "shardwise/array_set.hpp"
#include "tools/sweep/cohort.hpp"

namespace shardwise::sweep {

struct FileOptions {
  /// They replace parameters of the control.
  std::map<std::string, std::string> settings{};
  /// The cohort is only to be listed, so its programs need not exist.
  bool only_list = false;
  /// Opens the arrays that a check compares.
  std::function<ArraySet(const std::string& source)> open{};
};

/// The cohort that a sweep file describes.
Cohort cohort_of_file(const std::string& path, const FileOptions& options);

}  // namespace shardwise::sweep
