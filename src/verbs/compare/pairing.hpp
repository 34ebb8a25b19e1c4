#pragma once

#include "verbs/compare/arrays.hpp"
#include "verbs/compare/tally.hpp"

namespace shardwise {

/// Two arrays, ready to be compared in as many parts as the caller likes.
class Pairing {
 public:
  Pairing(const Array& actual, const Array& expected, const PairOptions& options);

  /// The rows that both have.
  [[nodiscard]] const Array& actual() const { return actual_; }
  [[nodiscard]] const Array& expected() const { return expected_; }
  /// How many there are to compare: none if the arrays cannot be compared.
  [[nodiscard]] std::uint64_t rows() const { return result_.reason ? 0 : actual_.spec().rows(); }

  /// The elements that stand for these rows. A block's sums are rounded, so blocks lie in the same
  /// places however the work is cut, and a cut within one moves to its end.
  [[nodiscard]] ElementRange elements_of(RowRange rows) const;
  [[nodiscard]] Tally tally(RowRange rows, const Execution& execution) const;
  /// From the tally of all the rows. Only that knows the array's scale, so if the scale lowers the
  /// default `atol` below some error, the rows are read again here to find the mismatches.
  [[nodiscard]] ArrayComparison result(const Tally& tally, const Execution& execution = {}) const;

 private:
  [[nodiscard]] Tally tally_by(const Rule& rule, RowRange rows, const Execution& execution) const;
  [[nodiscard]] std::uint64_t on_boundary(std::uint64_t position) const;

  Array actual_;
  Array expected_;
  Rule rule_;
  ArrayComparison result_;
};

}  // namespace shardwise
