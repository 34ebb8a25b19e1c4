#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "base/os/path.hpp"

namespace shardwise::os {

/// The folder in which a `Publication` keeps new files until they are installed.
inline constexpr std::string_view stage_name = ".shardwise-stage";

/// Where a staged file is to go. Empty for a path that is not in a stage.
inline std::optional<std::string> installed_path(std::string_view path) {
  const std::string folder = parent(path);
  if (file_name(folder) != stage_name) return std::nullopt;
  return join(parent(folder), file_name(path));
}

}  // namespace shardwise::os
