#pragma once

#include <cstdint>

#include "shardwise/compare.hpp"

namespace shardwise {

struct PairOptions {
  Tolerance tolerance{};
  bool partial = false;
  /// At most so many cells in the map of errors. With 0 there is none.
  std::uint64_t map_cells = 0;
  Execution execution{};
};

/// The one comparison, behind `compare`, `parity`, `probe` and every verification. For many small
/// pairs, call it from a parallel loop with one thread each.
ArrayComparison compare_arrays(const Array& actual, const Array& expected,
                               const PairOptions& options);

}  // namespace shardwise
