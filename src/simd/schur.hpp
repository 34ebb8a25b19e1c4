#pragma once

#include <span>

namespace shardwise::simd {

/// x = chol(T) z, with the lower Cholesky factor of the symmetric Toeplitz matrix T whose first
/// column is `column`, in O(n^2) time and O(n) memory. All three have one size. Returns false, with
/// `x` unspecified, if T is not positive definite to working precision. Every instruction set gives
/// the same bits.
[[nodiscard]] bool toeplitz_cholesky_times(std::span<const double> column,
                                           std::span<const double> z, std::span<double> x);

}  // namespace shardwise::simd
