#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "shardwise/compare.hpp"

namespace shardwise {

/// For each actual row, the expected row that it is, if the two arrays have the same rows within
/// `tolerance`, which has an `rtol` and an `atol`. The answer is proved by a full comparison.
std::optional<std::vector<std::uint64_t>> find_row_order(const Array& actual, const Array& expected,
                                                         const Tolerance& tolerance,
                                                         const Execution& execution);

}  // namespace shardwise
