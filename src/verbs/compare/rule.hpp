#pragma once

#include <cstdint>
#include <optional>

#include "array/descr.hpp"
#include "shardwise/compare.hpp"
#include "shardwise/dtype.hpp"

namespace shardwise {

/// Counts steps between a float type's values, as if they went on past the largest finite one.
struct FloatSteps {
  Scalar scalar;
  int digits;
  int min_exponent;
  /// The bits of the largest finite value.
  std::uint64_t largest;

  /// Of a float type, or of a complex type's parts.
  static std::optional<FloatSteps> of(Scalar scalar);
  static std::optional<FloatSteps> of_less_precise(Scalar a, Scalar b);

  /// The steps between the type's values that are nearest to `a` and `b`, up to 2**64 - 1.
  [[nodiscard]] std::uint64_t between(long double a, long double b) const;
  /// How far `from` still is from `to` after so many steps towards it.
  [[nodiscard]] long double left_after(std::uint64_t steps, long double from, long double to) const;
};

/// Throws if the tolerance contradicts itself, or would let anything pass.
void validate(const Tolerance& tolerance);

/// All that two types and a tolerance decide about a comparison.
struct Rule {
  Rule(DType actual_type, DType expected_type, const Tolerance& asked);

  [[nodiscard]] bool is_numeric() const { return actual.scalar() != Scalar::opaque; }
  /// The largest error that matches an expected value of this size.
  [[nodiscard]] long double limit(long double magnitude) const;
  /// The rule for expected values of this root mean square, which are not all zero. Empty if it is
  /// this one, as it always is for a tolerance that was given.
  [[nodiscard]] std::optional<Rule> scaled_to(double rms) const;

  DType actual;
  DType expected;
  /// With the defaults filled in.
  Tolerance tolerance;
  double rtol = 0;
  double atol = 0;
  /// The types chose `rtol` and `atol`.
  bool is_default = false;
  std::optional<FloatSteps> steps;
  /// 2 if either side is complex.
  std::size_t parts = 1;
  /// The narrowest of float32, float64 and long double that holds both sides' values, but for
  /// integers past 2**53.
  Scalar real = Scalar::float32;
  bool has_long_integers = false;
  /// For a comparison of bits: what clears the padding.
  std::vector<Patch> to_canonical{};
};

}  // namespace shardwise
