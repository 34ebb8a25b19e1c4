#pragma once

#include "shardwise/compare.hpp"

namespace shardwise {

/// If the comparison of these sets has failed, fills in its `hints` and each array's
/// `is_explained`. It changes nothing else.
void add_hints(const ArraySet& actual, const ArraySet& expected, const CompareOptions& options,
               Comparison& comparison);

}  // namespace shardwise
