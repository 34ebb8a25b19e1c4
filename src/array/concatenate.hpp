#pragma once

#include <vector>

#include "shardwise/array.hpp"

namespace shardwise {

/// Joins arrays along the first axis. There is at least one, and they must agree in all else.
Array concatenate(std::vector<Array> parts);

}  // namespace shardwise
