#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "base/json.hpp"

// The values that people write in a TOML table.

namespace shardwise {

/// As it would be typed on a command line: text has no quotes, and a list is JSON.
std::string text_of(const Json& value);
/// For a message.
std::string shown_value(const Json& value);

/// Throws unless `value`, which `key` names, is a whole number from `least` to `most`.
std::uint64_t read_whole(const Json& value, std::string_view key, std::uint64_t least,
                         std::uint64_t most);

}  // namespace shardwise
