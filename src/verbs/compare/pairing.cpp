#include "verbs/compare/pairing.hpp"

#include <algorithm>
#include <mutex>

#include "array/descr.hpp"
#include "base/os/workers.hpp"
#include "base/text.hpp"
#include "shardwise/views.hpp"
#include "verbs/compare/locate.hpp"
#include "verbs/tiles.hpp"

namespace shardwise {
namespace {

bool differ_in_rows_alone(const Shape& a, const Shape& b) {
  return !a.empty() && !b.empty() && a.front() != b.front() &&
         std::equal(a.begin() + 1, a.end(), b.begin() + 1, b.end());
}

/// NumPy saves bfloat16 as void, and equal bytes would pass whatever they hold.
bool may_hide_nan(const DType& dtype) {
  if (dtype.scalar() != Scalar::opaque) return false;
  const std::string fields = dtype.name();
  return is_void(dtype) || fields.find(", '<f") != std::string::npos ||
         fields.find(", '<c") != std::string::npos;
}

std::optional<std::string> why_incomparable(const ArraySpec& actual, const ArraySpec& expected,
                                            const PairOptions& options) {
  if (actual.shape != expected.shape &&
      !(options.partial && differ_in_rows_alone(actual.shape, expected.shape))) {
    return fmt::format("the shapes differ: {} against {}", format_shape(actual.shape),
                       format_shape(expected.shape));
  }
  const bool numeric =
      actual.dtype.scalar() != Scalar::opaque && expected.dtype.scalar() != Scalar::opaque;
  if (actual.dtype == expected.dtype && !options.tolerance.exact && may_hide_nan(actual.dtype)) {
    return is_void(actual.dtype)
               ? "void data may hide NaN: say what it is (stored_as, --stored-as), such as "
                 "bfloat16, or compare its bytes (exact, --exact)"
               : "records with floats may hide NaN: compare their fields, or their bytes (exact, "
                 "--exact)";
  }
  if (actual.dtype == expected.dtype || (numeric && !options.tolerance.exact)) return std::nullopt;
  return fmt::format("the types differ: {} against {}{}", actual.dtype.name(),
                     expected.dtype.name(),
                     is_void(actual.dtype) || is_void(expected.dtype)
                         ? " (stored_as says what void data is, such as bfloat16)"
                         : "");
}

/// Each thread holds a tile of each side, so an array that wants large reads shares out a budget.
TileLimits tile_limits(const Execution& execution) {
  constexpr std::uint64_t bytes_a_side = 32 * MiB;
  const auto [preferred, largest] = streaming_tiles;
  return {preferred, std::clamp(bytes_a_side / os::thread_count(execution), preferred, largest)};
}

bool passes(const ArrayComparison& result) {
  if (result.mismatches == 0) return true;
  if (result.nonfinite_mismatches > 0 || result.mismatches == result.elements) return false;
  return result.mismatches <= result.tolerance.outliers ||
         static_cast<double>(result.mismatches) / static_cast<double>(result.elements) <=
             result.tolerance.outlier_fraction;
}

}  // namespace

Pairing::Pairing(const Array& actual, const Array& expected, const PairOptions& options)
    : actual_(actual),
      expected_(expected),
      rule_(actual.spec().dtype, expected.spec().dtype, options.tolerance),
      result_{.reason = why_incomparable(actual.spec(), expected.spec(), options),
              .actual = {actual.spec()},
              .expected = {expected.spec()},
              .tolerance = rule_.tolerance} {
  if (result_.reason) return;
  const bool is_whole = actual.spec().shape == expected.spec().shape;
  if (!is_whole) {
    const RowRange rows{0, std::min(actual.spec().rows(), expected.spec().rows())};
    result_.actual.rows_left_out = actual.spec().rows() - rows.end;
    result_.expected.rows_left_out = expected.spec().rows() - rows.end;
    actual_ = slice(actual, rows);
    expected_ = slice(expected, rows);
  }
  if (actual_.spec().bytes() == 0) {
    result_.reason = "there is no element to compare";
    result_.passed = is_whole;
    return;
  }
  result_.elements = actual_.spec().elements();
  result_.map = plan_map(actual_.spec().shape, options.map_cells);
}

std::uint64_t Pairing::on_boundary(std::uint64_t position) const {
  const std::uint64_t block = rule_.is_numeric() ? simd::error_block : 1;
  return std::min(result_.elements, round_up(position, block));
}

ElementRange Pairing::elements_of(RowRange rows) const {
  const std::uint64_t width = actual_.impl().row_elements();
  return {on_boundary(rows.begin * width), on_boundary(rows.end * width)};
}

Tally Pairing::tally(RowRange rows, const Execution& execution) const {
  return tally_by(rule_, rows, execution);
}

Tally Pairing::tally_by(const Rule& rule, RowRange rows, const Execution& execution) const {
  Tally total;
  if (rows.empty()) return total;
  const Array::Impl& actual = actual_.impl();
  const Array::Impl& expected = expected_.impl();
  const std::uint64_t start = rows.begin * actual.row_elements();
  std::mutex mutex;
  const auto compare_tile = [&](ElementRange planned, const Task& task) {
    const ElementRange range{on_boundary(start + planned.begin), on_boundary(start + planned.end)};
    if (range.empty()) return;
    const Tile a(actual, range, task);
    const Tile e(expected, range, task);
    Tally tally;
    std::unique_lock lock(mutex);
    tally.bar = total.bar;
    tally.counts.max_rel = total.counts.max_rel;
    lock.unlock();

    Measurer measurer(rule, tally);
    for (std::uint64_t done = 0; done < range.size(); done += simd::error_block) {
      const Block block{a.bytes().data() + done * actual.itemsize(),
                        e.bytes().data() + done * expected.itemsize(),
                        std::min(simd::error_block, range.size() - done)};
      locate_errors(rule, block, measurer.measure(block), range.begin + done, result_.map, tally);
    }
    lock.lock();
    total.merge(tally);
  };
  const bool is_all = rows.size() == this->rows();
  const Array left = is_all ? actual_ : slice(actual_, rows);
  const Array right = is_all ? expected_ : slice(expected_, rows);
  const ElementRange all = left.impl().all();
  for_each_tile((actual.itemsize() < expected.itemsize() ? right : left).spec(),
                combine(left.impl().access(all), right.impl().access(all)), tile_limits(execution),
                execution, "comparing", compare_tile);
  return total;
}

ArrayComparison Pairing::result(const Tally& tally, const Execution& execution) const {
  ArrayComparison result = result_;
  if (result.reason) return result;
  const auto rms = tally.expected_rms();
  const auto scaled = rms ? rule_.scaled_to(*rms) : std::nullopt;
  const Rule& rule = scaled ? *scaled : rule_;
  result.tolerance = rule.tolerance;
  result.is_atol_scaled = scaled.has_value();
  const double excess = tally.counts.max_excess;
  if (scaled && excess > 0 && excess >= rule.atol) {
    tally_by(rule, {0, rows()}, execution).report(rule, actual_.spec().shape, result);
  } else {
    tally.report(rule, actual_.spec().shape, result);
  }
  result.passed = passes(result);
  return result;
}

ArrayComparison compare_arrays(const Array& actual, const Array& expected,
                               const PairOptions& options) {
  const Pairing pairing(actual, expected, options);
  return pairing.result(pairing.tally({0, pairing.rows()}, options.execution), options.execution);
}

}  // namespace shardwise
