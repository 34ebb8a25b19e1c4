#pragma once

#include <string>
#include <vector>

#include "api/resolve.hpp"

namespace shardwise::corpus {

/// The shards' folders that a source means, in order. Throws if a folder or a wildcard has a hole
/// in its count. Those that are half built or half copied are listed, for opening to refuse.
std::vector<std::string> find_shards(const Places& places, const Location& location);

}  // namespace shardwise::corpus
