#pragma once

#include <span>
#include <string>
#include <string_view>

namespace shardwise {

/// What to say after "... is unknown.": the nearest of the names that are `known`, and all of them.
/// "Did you mean 'length'? The choices are: name, seed, length."
std::string suggest(std::string_view word, std::span<const std::string_view> known);

}  // namespace shardwise
