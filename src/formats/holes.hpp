#pragma once

#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "formats/series.hpp"

// Noticing from the names alone that a file is missing. docs/sources.md has the rules.

namespace shardwise {

/// Whether a path that is not among the names was left out on purpose.
using IsExcused = std::function<bool(const std::string&)>;

[[noreturn]] void fail_for_hole(const std::string& path, std::string_view evidence);

void require_no_hole(const std::string& folder, const Series& series,
                     const IsExcused& is_excused = {});

/// For the paths that `pattern` matched. A hole is a path that it would have matched too, and that
/// does not exist.
void require_no_hole(const std::vector<std::string>& paths, const std::string& pattern,
                     const std::function<bool(const std::string&)>& exists);

}  // namespace shardwise
