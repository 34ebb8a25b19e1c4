#pragma once

#include <span>

namespace shardwise::simd {

/// x/2 (1 + tanh(sqrt(2/pi) (x + 0.044715 x^3))) in place, with an error below 2**-22 |x|.
/// The count is a multiple of 16. NaN stays NaN.
void gelu(std::span<float> values);

}  // namespace shardwise::simd
