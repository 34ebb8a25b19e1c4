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
  /// Compare the names that both sides have, and list the rest. Shapes must still agree.
  bool common_names = false;
  /// A trusted run at the actual side's precision, with the expected side's names. Its distance
  /// from the expected side takes the place of `rtol` and `atol` for each array of floats.
  std::optional<ArraySet> baseline{};
  /// An array fails if its errors are more than so many times the baseline's.
  double noise_factor = 3;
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
  /// One of the comparison's `hints` accounts for this failure.
  bool is_explained = false;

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
  /// The root mean squares of each side's values. The expected one is the array's scale.
  std::optional<double> actual_rms{};
  std::optional<double> expected_rms{};
  /// The root mean square of the errors.
  std::optional<double> rms_error{};
  /// `rms_error` over `expected_rms`. Empty if that is 0.
  std::optional<double> relative_rms{};
  /// With a baseline: its RMS error, or the rounding of the less precise type if that is more.
  std::optional<double> noise{};
  /// `rms_error` over `noise`. Above `noise_factor` the array fails, even with no mismatch. In an
  /// array with huge values, such as a mask's, both may be those of the other values alone.
  std::optional<double> noise_ratio{};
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
  /// These fail the comparison, unless it is `partial` or of `common_names`.
  std::vector<std::string> only_in_actual{};
  std::vector<std::string> only_in_expected{};
  bool partial = false;
  /// What the two sources hold besides their arrays, such as a model's training state.
  std::vector<LeftOut> not_compared{};
  bool common_names = false;
  /// What to call the baseline, if there was one.
  std::optional<std::string> baseline_label{};
  double noise_factor = 0;
  /// The name of the first of `arrays` that failed.
  std::optional<std::string> first_failure{};
  /// Sentences that say what would account for a failure. Each was tested on the data.
  std::vector<std::string> hints{};
};

/// One streaming, parallel pass, and more for a baseline. An array that fails may be read
/// again, to apply a scaled `atol` or to test a hint. No figure depends on sharding or on the
/// thread count. A difference is a result: this throws only for bad options and for data that
/// cannot be read.
Comparison compare(const ArraySet& actual, const ArraySet& expected,
                   const CompareOptions& options = {});

/// The report for a terminal. Its first line is the verdict.
std::string to_text(const Comparison& comparison);
/// What `shardwise compare --json` prints.
std::string to_json(const Comparison& comparison);
/// One self-contained page.
std::string to_html(const Comparison& comparison);

}  // namespace shardwise
