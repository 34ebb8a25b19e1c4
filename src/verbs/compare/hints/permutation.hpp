#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "shardwise/compare.hpp"

namespace shardwise {

/// For each actual row, the expected row that it seems to be within `tolerance`, which has an
/// `rtol` and an `atol`. Empty if some row has no partner, or none has moved. The caller must test
/// it.
std::optional<std::vector<std::uint64_t>> guess_row_order(const Array& actual,
                                                          const Array& expected,
                                                          const Tolerance& tolerance,
                                                          const Execution& execution);

}  // namespace shardwise
