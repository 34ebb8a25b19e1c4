#pragma once

#include "shardwise/array.hpp"

namespace shardwise {

/// `values`, with zero wherever `gauge` is not below `cap` in size. The two have one shape, and
/// `gauge` holds real numbers. With a cap of 0, nothing is read.
Array capped(const Array& values, const Array& gauge, double cap);

}  // namespace shardwise
