#pragma once

#include <string>

#include "core/json.hpp"

namespace shardwise {

/// Reads a TOML file's bytes, in any encoding that `decode_text` knows, so that one reader of
/// settings serves both formats. Dates and times become strings, and keys come sorted.
Json parse_toml(std::string bytes);

}  // namespace shardwise
