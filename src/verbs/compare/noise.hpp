#pragma once

#include <optional>

#include "shardwise/compare.hpp"
#include "verbs/compare/rule.hpp"

namespace shardwise {

/// How far rounding alone takes one array from its expected values, as a baseline shows it.
///
/// Huge values, like the -1e4 of a mask, have huge rounding errors, which would excuse any error in
/// the ordinary values. So an array that has some is judged again without them.
class Noise {
 public:
  /// What to compare the baseline with the expected array by. `type` is the less precise of the
  /// actual and the expected array's types.
  static Tolerance for_measuring(const FloatSteps& type);

  /// From that comparison.
  Noise(const ArrayComparison& baseline, const FloatSteps& type, double factor);

  /// Whether to look for huge values, which takes another pass.
  [[nodiscard]] bool may_be_inflated() const { return expected_rms_ >= 1; }
  /// Takes the comparison of zeros with the expected array, whose errors are the values' sizes.
  void find_cap(const ArrayComparison& sizes);
  /// What the ordinary values are below, if there are huge ones.
  [[nodiscard]] const std::optional<double>& cap() const { return cap_; }
  /// Takes the comparison of the baseline's ordinary values with the expected ones.
  void measure_ordinary(const ArrayComparison& baseline);

  /// `asked`, with an `rtol` and an `atol` that only a gross error exceeds. A few of those would
  /// be lost in the RMS error of a large array.
  [[nodiscard]] Tolerance limits(Tolerance asked) const;
  /// Fills in the noise ratio, and fails the array if that is over the factor. `ordinary_error` is
  /// the RMS error without the huge values, or 0 if there are none.
  void judge(ArrayComparison& result, double ordinary_error) const;

 private:
  [[nodiscard]] double noise_of(const ArrayComparison& baseline) const;

  double factor_;
  double step_;
  double expected_rms_;
  double rms_;
  double largest_;
  /// The baseline's largest error beyond one step of the value.
  double beyond_rounding_;
  std::optional<double> cap_;
  double ordinary_rms_ = 0;
};

}  // namespace shardwise
