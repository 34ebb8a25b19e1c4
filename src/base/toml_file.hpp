#pragma once

#include <optional>
#include <string>

namespace shardwise {

/// The bytes to give to `parse_toml`, or nothing if there is no such file. One that is far over the
/// parser's limit, such as an array named by mistake, is refused unread.
std::optional<std::string> read_toml_file(const std::string& path);

}  // namespace shardwise
