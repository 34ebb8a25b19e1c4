#pragma once

#include <cstdint>
#include <string_view>

#include "base/json.hpp"
#include "tools/corpus/synth/parameters.hpp"

// Parameters as a table of keys. A TOML file and recipe.json have the same keys and the same
// limits.

namespace shardwise::corpus {

inline constexpr Counts length_limits{Parameters::min_length, Parameters::max_length};
inline constexpr Counts series_limits{1, 1'000'000'000'000};

/// Replaces the values that the table names. An error names the key, and leaves the file to the
/// caller, as it does the meaning of the key "base".
void read_table(const Json& table, Parameters& parameters);

/// Every key but "base", "name", "seed", "length" and "series".
Json::Object write_table(Parameters parameters);

/// Throws unless `value`, which `key` names, is a whole number within the limits.
std::uint64_t read_count(const Json& value, std::string_view key, Counts limits);

}  // namespace shardwise::corpus
