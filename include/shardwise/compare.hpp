#pragma once

#include <complex>
#include <cstdint>
#include <optional>
#include <string>
#include <utility>
#include <variant>
#include <vector>

#include "shardwise/array.hpp"
#include "shardwise/array_set.hpp"
#include "shardwise/execution.hpp"

namespace shardwise {

/// An element matches if it is equal, or if both are finite and
/// |actual - expected| <= atol + rtol |expected|. With none of `rtol`, `atol` and `ulps`, the less
/// precise type sets the first two, and `atol` shrinks with an expected array of small values. With
/// any of them, the others are 0.
struct Tolerance {
  std::optional<double> rtol{};
  std::optional<double> atol{};
  /// So many steps of the less precise float type are forgiven before the rule is applied.
  std::optional<std::uint64_t> ulps{};
  /// The types and the bits must be the same. It excludes the three above.
  bool exact = false;
  /// Otherwise NaN matches nothing.
  bool equal_nan = false;
  /// An array passes with this many finite mismatches, or with this share of its elements. Neither
  /// ever excuses NaN or infinity, or an array in which nothing matches.
  std::uint64_t outliers = 0;
  double outlier_fraction = 0;
};

struct CompareOptions {
  Tolerance tolerance{};
  /// Names or shell patterns. The last that matches an array replaces `tolerance` for it, and one
  /// that matches none is an error.
  std::vector<std::pair<std::string, Tolerance>> tolerance_by_name{};
  /// Compare the names and the rows that both sides have, and list the rest.
  bool partial = false;
  /// Fill each array's `map`, which the HTML page draws. It slows the pass.
  bool map = false;
  Execution execution{};
  /// For the actual side. Its `only` and `ignore` apply to the expected side too.
  Selection selection{};
  /// Cast the expected side first, as `Selection::dtype` does.
  std::optional<DType> expected_as{};
};

/// One place at which the two sides differ.
struct Difference {
  /// Integers and bool are exact. An element that is not a number is its bytes in hexadecimal.
  using Value =
      std::variant<std::int64_t, std::uint64_t, double, std::complex<double>, std::string>;

  Shape index;
  Value actual;
  Value expected;
  /// Infinite if either value is not finite, or is not a number at all.
  double error = 0;
};

/// How many errors lie in [2**exponent, 2**(exponent + 1)). The ends are open: -1023 holds all that
/// are smaller, and 1024 all that are larger.
struct ErrorBin {
  int exponent = 0;
  std::uint64_t count = 0;
};

/// The array as a matrix, with its last axis across and all others down, divided into cells. An
/// array of one axis is wrapped into lines of `columns` elements.
struct ErrorMap {
  struct Cell {
    double max_abs = 0;  ///< Over the finite pairs.
    std::uint64_t mismatches = 0;
  };

  std::uint64_t rows = 0;
  std::uint64_t columns = 0;
  /// The size of a cell, in rows and columns of the matrix. Those at the far edges may be smaller.
  std::uint64_t cell_rows = 1;
  std::uint64_t cell_columns = 1;
  std::uint64_t cells_across = 0;
  /// In reading order. Empty if no map was asked for, or the arrays do not differ.
  std::vector<Cell> cells{};
};

struct ArrayComparison {
  struct Side {
    ArraySpec spec{Scalar::boolean, {}};
    std::uint64_t nan = 0;
    std::uint64_t inf = 0;
    /// With `partial`, the last rows, which the other side lacks.
    std::uint64_t rows_left_out = 0;
  };

  std::string name{};
  bool passed = false;
  /// Why no element was compared, such as different shapes. The array then fails, unless both sides
  /// are empty in the same way; a report passes only if some array has elements.
  std::optional<std::string> reason{};
  Side actual{};
  Side expected{};
  /// As applied: `rtol` and `atol` are always there.
  Tolerance tolerance{};
  /// No tolerance was given, and `expected_rms` made `atol` smaller than the type's.
  bool is_atol_scaled = false;

  std::uint64_t elements = 0;
  std::uint64_t mismatches = 0;
  /// Those of `mismatches` in which a side is NaN or infinite.
  std::uint64_t nonfinite_mismatches = 0;
  /// The first mismatch's position in C order.
  std::optional<std::uint64_t> first_mismatch{};

  // The figures cover the pairs in which both are finite, and are empty if there are none.
  std::optional<double> max_abs{};
  std::optional<double> mean_abs{};
  /// It also leaves out the pairs whose expected value is 0.
  std::optional<double> max_rel{};
  /// In steps of the less precise float type. Empty if neither is a float.
  std::optional<std::uint64_t> max_ulp{};
  /// Empty if a norm is 0.
  std::optional<double> cosine{};
  /// The root mean square of the expected values: the array's scale.
  std::optional<double> expected_rms{};
  /// The smallest `atol` with which, beside this `rtol`, every element matches. Empty if none does.
  std::optional<double> min_atol{};
  /// The finite pairs with no error, and then the others by size. Empty bins are left out.
  std::uint64_t equal = 0;
  std::vector<ErrorBin> histogram{};
  /// Up to ten mismatches, the largest first. If there are none, the largest errors that matched.
  std::vector<Difference> worst{};
  ErrorMap map{};
};

struct Comparison {
  bool passed = false;
  /// What to call the two sides.
  std::string actual_label{};
  std::string expected_label{};
  /// In the order in which the actual side has them.
  std::vector<ArrayComparison> arrays{};
  /// These fail the comparison, unless it is `partial`.
  std::vector<std::string> only_in_actual{};
  std::vector<std::string> only_in_expected{};
  bool partial = false;
  /// What the two sources hold besides their arrays, such as a model's training state.
  std::vector<LeftOut> not_compared{};
};

/// One streaming, parallel pass, and a second over an array that its scaled `atol` fails. No figure
/// depends on sharding or on the thread count. A difference is a result: this throws only for bad
/// options and for data that cannot be read.
Comparison compare(const ArraySet& actual, const ArraySet& expected,
                   const CompareOptions& options = {});

/// The report for a terminal. Its first line is the verdict.
std::string to_text(const Comparison& comparison);
/// What `shardwise compare --json` prints.
std::string to_json(const Comparison& comparison);
/// One self-contained page.
std::string to_html(const Comparison& comparison);

}  // namespace shardwise
