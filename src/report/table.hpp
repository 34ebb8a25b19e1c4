#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace shardwise {

using Table = std::vector<std::vector<std::string>>;

/// Lines for a terminal, with the columns aligned and control characters escaped.
std::string format_table(const Table& table, std::string_view indent = "");

}  // namespace shardwise
