#pragma once

#include <string>

#include "shardwise/compare.hpp"

// The parts of a comparison's report that other checks quote.

namespace shardwise {

/// The shortest text that is this value of `dtype`.
std::string format_value(const Difference::Value& value, const DType& dtype);
/// One sentence, to follow PASS or FAIL.
std::string verdict_of(const Comparison& comparison);

}  // namespace shardwise
