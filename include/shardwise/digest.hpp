#pragma once

#include <string>

#include "shardwise/array.hpp"
#include "shardwise/execution.hpp"

namespace shardwise {

/// "xxh128-sum-v1:" and 32 hex digits, over the dtype, the shape and the values. It does not depend
/// on sharding, byte order, memory order or thread count. It finds accidents, not forgery.
std::string digest(const Array& array, const Execution& execution = {});

}  // namespace shardwise
