#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "base/json.hpp"

namespace shardwise {

/// The parser recurses once for each part of a dotted key, so only this bounds its stack.
inline constexpr std::size_t max_toml_bytes = 64'000;

/// Reads a TOML file's bytes, in any encoding that `decode_text` knows, so that one reader of
/// settings serves both formats. Dates and times become strings, and keys come sorted.
Json parse_toml(std::string bytes);

/// The bytes to give to `parse_toml`, or nothing if there is no such file. One that is far over the
/// parser's limit, such as an array named by mistake, is refused unread.
std::optional<std::string> read_toml_file(const std::string& path);

/// As it would be typed on a command line: text has no quotes, and a list is JSON.
std::string text_of(const Json& value);
/// For a message.
std::string shown_value(const Json& value);

/// Throws unless `value`, which `key` names, is a whole number from `least` to `most`.
std::uint64_t read_whole(const Json& value, std::string_view key, std::uint64_t least,
                         std::uint64_t most);

}  // namespace shardwise
