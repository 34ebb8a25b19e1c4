#pragma once

#include <cstdint>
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

}  // namespace shardwise::mlp
