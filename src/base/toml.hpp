#pragma once

#include <string>

#include "base/json.hpp"

namespace shardwise {

/// The parser recurses once for each part of a dotted key, so only this bounds its stack.
inline constexpr std::size_t max_toml_bytes = 64'000;

/// Reads a TOML file's bytes, in any encoding that `decode_text` knows, so that one reader of
/// settings serves both formats. Dates and times become strings, and keys come sorted.
Json parse_toml(std::string bytes);

}  // namespace shardwise
