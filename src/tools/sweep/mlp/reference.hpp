#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "shardwise/execution.hpp"
#include "tools/sweep/mlp/plan.hpp"

namespace shardwise::mlp {

/// The standard deviations of the elements.
inline constexpr float activation_scale = 0.25F;
inline constexpr float weight_scale = 0.0625F;

/// Row-major and unpadded: X is [rows, inner], W1 [inner, hidden] and W2 [hidden, inner].
struct Operands {
  Sizes sizes;
  std::vector<float> x, w1, w2;
};

/// Gaussians rounded to float16. They depend on the sizes and the seed, and on nothing else.
Operands make_operands(const Sizes& sizes, std::uint64_t seed, const Execution& execution = {});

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
