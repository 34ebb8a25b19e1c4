#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "base/packing.hpp"
#include "shardwise/compare.hpp"
#include "simd/errors.hpp"
#include "verbs/compare/rule.hpp"

namespace shardwise {

/// A sum that does not depend on the order of its terms, since none is rounded until the end.
class ExactSum {
 public:
  void add(long double term);
  void add(double term);
  void add(const ExactSum& other);
  /// Infinite if a term was not finite.
  [[nodiscard]] long double value() const;

  void pack(Packer& out) const { out.put(parts_, overflowed_); }
  void unpack(Unpacker& in) { in.get_into(parts_, overflowed_); }

 private:
  __extension__ using Wide = __int128;

  /// `multiple` times 2**`exponent`.
  struct Part {
    Wide multiple;
    int exponent;
  };

  void add(Wide multiple, int exponent);

  std::vector<Part> parts_;  ///< By ascending exponent.
  bool overflowed_ = false;
};

/// Orders differences: mismatches first, then by size, then by position.
struct Severity {
  bool mismatch = false;
  double error = 0;
  std::uint64_t position = 0;

  [[nodiscard]] bool outranks(const Severity& other) const {
    if (mismatch != other.mismatch) return mismatch;
    return error != other.error ? error > other.error : position < other.position;
  }
};

struct RankedError {
  Severity severity;
  Difference::Value actual{};
  Difference::Value expected{};
};

/// What has been found in some of an array's blocks. Tallies merge to the same figures in any
/// order.
struct Tally {
  static constexpr std::size_t most_kept = 10;

  struct Counts {
    std::uint64_t finite = 0;
    std::uint64_t equal = 0;
    std::uint64_t mismatches = 0;
    std::uint64_t nonfinite_mismatches = 0;
    std::array<std::uint64_t, 2> nan{};  ///< Actual, then expected.
    std::array<std::uint64_t, 2> inf{};
    std::uint64_t first_mismatch = UINT64_MAX;
    std::uint64_t max_ulp = 0;
    double max_abs = 0;
    double max_rel = 0;
    double max_excess = 0;
  };

  /// Keeps it if it outranks `bar`, which then rises once the list is full.
  void consider(RankedError ranked);
  /// Starts from the other's extremes, so that blocks which cannot beat them cost less.
  void take_records(const Tally& other);
  void merge(const Tally& other);
  void pack(Packer& out) const;
  static Tally unpack(Unpacker& in);
  /// Of the expected values in the finite pairs. Empty if there are none, or all are zero.
  [[nodiscard]] std::optional<double> expected_rms() const;
  /// Fills in the counts, the figures and the worst elements.
  void report(const Rule& rule, const Shape& shape, ArrayComparison& result) const;

  Counts counts{};
  simd::ExponentCounts exponents{};
  ExactSum errors{};
  ExactSum error_squares{};
  ExactSum actual_squares{};
  ExactSum expected_squares{};
  ExactSum products{};
  std::vector<RankedError> worst{};  ///< The worst first.
  /// At first, any error above 0 outranks it.
  Severity bar{};
  std::vector<ErrorMap::Cell> cells{};
};

}  // namespace shardwise
