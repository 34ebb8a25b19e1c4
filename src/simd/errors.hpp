#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>

#include "shardwise/dtype.hpp"

// The vector passes of a comparison. Each takes one block, which stays in the cache between them.

namespace shardwise::simd {

inline constexpr std::size_t error_block = 2048;
/// Every count below is a multiple of this, so that no pass has a tail. Pad with zeros.
inline constexpr std::size_t error_padding = 64;

struct BlockSums {
  // Of squares and products, with a complex number taken as two real ones.
  double actual_squares = 0;
  double expected_squares = 0;
  double products = 0;

  double errors = 0;
  double error_squares = 0;
};

struct ErrorSums : BlockSums {
  double max_abs = 0;
  /// It may be 0 if it is below `known_rel`.
  double max_rel = 0;
  /// The largest of error - rtol |expected|, or 0.
  double max_excess = 0;
  std::size_t mismatches = 0;
};

struct ErrorLimits {
  double rtol = 0;
  double atol = 0;
  /// The largest relative error seen so far. A block that stays below it and has no mismatch takes
  /// a shorter pass, with no division, and any other is passed over twice. 0 asks for the full
  /// pass.
  double known_rel = 0;
};

/// Writes each |actual - expected| in float64, with the sign bit set if it is over the tolerance.
/// `type` is float32, float64 or one of their complex types. The result means nothing unless both
/// sums of squares are finite, which is how NaN and infinity show at no cost.
ErrorSums measure_errors(Scalar type, const std::byte* actual, const std::byte* expected,
                         ErrorLimits limits, std::span<double> errors);

/// One count for each value of a float64's exponent field.
using ExponentCounts = std::array<std::uint64_t, 2048>;

/// Counts the errors by exponent, and returns how many are zero, which it leaves out.
std::size_t count_exponents(std::span<const double> errors, double max_abs, ExponentCounts& counts);

struct Steps {
  std::uint64_t most = 0;
  /// The bits of the largest magnitude on either side.
  std::uint64_t largest_magnitude = 0;
};

/// How many representable values apart floats of `width` bytes lie, at most.
Steps count_steps(std::size_t width, const std::byte* actual, const std::byte* expected,
                  std::size_t count);

}  // namespace shardwise::simd
