#pragma once

#include <array>
#include <cstddef>
#include <span>

namespace shardwise::simd {

/// The diagonal, and those on one side of it.
inline constexpr std::size_t band_width = 16;

/// Two symmetric n x n matrices, for an even n of at least 64. With j = |k - l| and h = k + l + 1,
///
///   C±[k][l] = g[j] S[h] ± g[h] S[j] ∓ g[2n - h] S[2n - j],  plus `floor` if k = l
///
/// where g is 0 from `band_width` on.
struct BandPair {
  std::array<double, band_width> g{};
  /// S[h] and then S[2n - h], for each h below n + 2 `band_width`.
  std::span<const double> spectrum{};
  double floor = 0;
};

/// Turns 2n independent normals `z` into n values `plus` of covariance C+, and n independent values
/// `minus` of covariance C-, in O(n) time. Returns false, with those unspecified, if a matrix is
/// not positive definite to working precision. Every instruction set gives the same bits.
[[nodiscard]] bool band_cholesky_times(const BandPair& matrices, std::span<const double> z,
                                       std::span<double> plus, std::span<double> minus);

}  // namespace shardwise::simd
