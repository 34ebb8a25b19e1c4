#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>

#include "shardwise/dtype.hpp"
#include "simd/errors.hpp"

// A comparison's quick look at a block of narrow floats, in float32. What it counts is exact. Of
// the largest errors it gives only bounds, which show that most blocks need no pass in float64.

namespace shardwise::simd {

struct Screened {
  /// Each is within 3e-6 of the true sum.
  BlockSums sums{};
  /// No error is larger.
  double abs_bound = 0;
  /// No error - rtol |expected| is larger.
  double excess_bound = 0;
  /// Otherwise no relative error is above `known_rel`.
  bool may_raise_rel = false;
  /// Empty if an error is too near the tolerance for float32 to tell.
  std::optional<std::size_t> mismatches = 0;
  /// How many errors are zero.
  std::size_t zeros = 0;
  /// What `count_steps` would give for the less precise type, if it was found on the way.
  std::optional<std::uint64_t> most_steps = 0;
};

/// Whether `screen_errors` reads this pair of types.
constexpr bool can_screen(Scalar actual, Scalar expected) {
  if (actual != expected) return actual == Scalar::bfloat16 && expected == Scalar::float32;
  return actual == Scalar::bfloat16 || actual == Scalar::float16 || actual == Scalar::float32;
}

/// `known_rel` must be 0 or the relative error of some pair
/// of these types. Adds the errors that are not zero to `counts`.
///
/// Empty, with nothing added, if float32 cannot be trusted with the block, as with NaN, infinity
/// and extreme sizes. That, and the sums, depend on the values alone and never on `limits`.
std::optional<Screened> screen_errors(Scalar actual_type, Scalar expected_type,
                                      const std::byte* actual, const std::byte* expected,
                                      std::size_t count, ErrorLimits limits,
                                      ExponentCounts& counts);

}  // namespace shardwise::simd
