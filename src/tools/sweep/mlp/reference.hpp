#pragma once

#include <span>
#include <vector>

#include "tools/sweep/mlp/operands.hpp"

namespace shardwise::mlp {

/// Y, [rows, inner], untiled and in double precision. It shares no arithmetic with the executor,
/// and takes far longer than a run: a sweep saves it once for all its samples.
std::vector<double> reference_output(const Operands& operands, const Execution& execution = {});

struct Check {
  /// Elements that are not finite, or are off by more than the tolerance.
  Index wrong = 0;
  /// Infinite if an element is not finite.
  double max_error = 0;
  double tolerance = 0;

  [[nodiscard]] bool passed() const { return wrong == 0; }
};

/// Compares every element. The tolerance covers float32 sums in any order, and little more.
Check check_output(const Sizes& sizes, std::span<const float> output,
                   std::span<const double> reference);

}  // namespace shardwise::mlp
