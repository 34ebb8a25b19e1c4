#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "shardwise/compare.hpp"
#include "simd/errors.hpp"
#include "verbs/compare/exact_sum.hpp"
#include "verbs/compare/rule.hpp"

namespace shardwise {

/// A difference's claim to be among the worst.
struct Severity {
  bool mismatch = false;
  double error = 0;
  std::uint64_t position = 0;

  [[nodiscard]] bool outranks(const Severity& other) const {
    if (mismatch != other.mismatch) return mismatch;
    return error != other.error ? error > other.error : position < other.position;
  }
};

struct Suspect {
  Severity severity;
  Difference::Value actual{};
  Difference::Value expected{};
};

/// What has been found in some of an array's blocks. Tallies merge to the same figures in any
/// order.
struct Tally {
  static constexpr std::size_t most_suspects = 10;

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
  void consider(Suspect suspect);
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
  ExactSum actual_squares{};
  ExactSum expected_squares{};
  ExactSum products{};
  std::vector<Suspect> suspects{};  ///< The worst first.
  /// At first, any error above 0 outranks it.
  Severity bar{};
  std::vector<ErrorMap::Cell> cells{};
};

}  // namespace shardwise
