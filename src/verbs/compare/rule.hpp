#pragma once

#include <optional>

#include "array/descr.hpp"
#include "shardwise/compare.hpp"
#include "verbs/compare/float_steps.hpp"

namespace shardwise {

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
