#pragma once

#include <string>
#include <vector>

#include "shardwise/array.hpp"
#include "shardwise/array_set.hpp"
#include "shardwise/execution.hpp"

namespace shardwise {

/// "xxh128-sum-v1:" and 32 hex digits, over the dtype, the shape and the values. It does not depend
/// on sharding, byte order, memory order or thread count. It finds accidents, not forgery.
std::string digest(const Array& array, const Execution& execution = {});

struct ArrayInfo {
  std::string name;
  ArraySpec spec;
  std::string digest{};
};

struct SetDigest {
  /// "xxh128-set-v1:" and 32 hex digits, over the names and the arrays' digests, in whatever order.
  /// A set of one has its array's digest.
  std::string digest;
  /// In the order of the set's names.
  std::vector<ArrayInfo> arrays;
};

/// A set with no arrays is an error.
SetDigest digest(const ArraySet& set, const Execution& execution = {});

}  // namespace shardwise
