#pragma once

#include "shardwise/compare.hpp"
#include "verbs/compare/rule.hpp"

namespace shardwise {

/// How far rounding alone takes one array from its expected values, as a baseline shows it.
class Noise {
 public:
  /// What to compare the baseline with the expected array by. `type` is the less precise of the
  /// actual and the expected array's types.
  static Tolerance for_measuring(const FloatSteps& type);

  /// From that comparison.
  Noise(const ArrayComparison& baseline, const FloatSteps& type, double factor);

  /// `asked`, with an `rtol` and an `atol` that only a gross error exceeds. A few of those would
  /// be lost in the RMS error of a large array.
  [[nodiscard]] Tolerance limits(Tolerance asked) const;
  /// Fills in the noise ratio, and fails the array if that is over the factor.
  void judge(ArrayComparison& result) const;

 private:
  double factor_;
  double step_;
  double rms_;
  double largest_;
};

}  // namespace shardwise
