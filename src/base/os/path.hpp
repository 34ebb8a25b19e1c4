#pragma once

#include <string>
#include <string_view>

namespace shardwise::os {

/// An empty folder is the current one.
inline std::string join(std::string_view folder, std::string_view name) {
  std::string path;
  path.reserve(folder.size() + 1 + name.size());
  path += folder;
  if (!folder.empty() && !folder.ends_with('/')) path += '/';
  return path += name;
}

/// What follows the last slash.
inline std::string_view file_name(std::string_view path) {
  return path.substr(path.rfind('/') + 1);
}

/// The folder that holds `path`, as far as its text tells.
inline std::string parent(std::string_view path) {
  while (path.size() > 1 && path.ends_with('/')) path.remove_suffix(1);
  const std::size_t slash = path.rfind('/');
  if (slash == std::string_view::npos) return ".";
  return std::string(path.substr(0, slash == 0 ? 1 : slash));
}

}  // namespace shardwise::os
