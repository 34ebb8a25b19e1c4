#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "shardwise/compare.hpp"

namespace shardwise {

/// How an actual array comes from the expected one, where no flag could undo it.
struct Cause {
  /// What follows "X is": "the expected values times 0.125". Arrays that share it share a hint.
  std::string what;
  /// For the first array that has this cause.
  std::string example{};
  /// It is too likely to be chance until the arrays that share it add up to 1.
  double certainty = 1;
};

/// `found` is the failed comparison of the two, which have one shape. Its figures rule out most
/// causes with nothing read. One that is left is tested on every element.
std::optional<Cause> find_cause(const Array& actual, const Array& expected, ArrayComparison found,
                                const Execution& execution);

}  // namespace shardwise
