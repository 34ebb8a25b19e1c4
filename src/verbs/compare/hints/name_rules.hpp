#pragma once

#include <string>
#include <utility>
#include <vector>

// From examples of names to the flags that a user would write. Nothing here reads an array.

namespace shardwise {

/// As `Selection::rename` takes them.
using RenameRules = std::vector<std::pair<std::string, std::string>>;

/// Ways to turn the name `from` into `to`, from the most general to the narrowest. The numbers that
/// both have are left open, so that what holds for one layer holds for all.
std::vector<RenameRules> rules_between(const std::string& from, const std::string& to);

/// How much of their text two names share. The same numbers count for more than all the rest.
std::size_t name_likeness(const std::string& a, const std::string& b);

/// The shell pattern that matches this name alone, even in a set that lacks it.
std::string literal_pattern(const std::string& name);

/// Few and short shell patterns that match all the `wanted` names and none of the `others`.
std::vector<std::string> patterns_for(const std::vector<std::string>& wanted,
                                      const std::vector<std::string>& others);

}  // namespace shardwise
