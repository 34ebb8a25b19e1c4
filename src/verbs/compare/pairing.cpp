#include "verbs/compare/pairing.hpp"

#include <algorithm>
#include <mutex>

#include "array/descr.hpp"
#include "base/os/workers.hpp"
#include "base/text.hpp"
#include "shardwise/views.hpp"
#include "verbs/compare/measure.hpp"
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
/// Arrays in memory need no buffer, and longer tiles save starts and merges.
TileLimits tile_limits(std::span<const PairedRows> parts, const Execution& execution) {
  constexpr std::uint64_t bytes_a_side = 32 * MiB;
  const auto [preferred, largest] = streaming_tiles;
  const auto is_in_memory = [](const PairedRows& part) {
    return part.pairing->actual().impl().data() != nullptr &&
           part.pairing->expected().impl().data() != nullptr;
  };
  if (std::ranges::all_of(parts, is_in_memory)) return {4 * preferred, largest};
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

ArrayCosts Pairing::costs(RowRange rows) const {
  const auto of = [&](const Array& side) {
    return ArrayCosts::of((rows.size() == this->rows() ? side : slice(side, rows)).impl());
  };
  ArrayCosts left = of(actual_);
  ArrayCosts right = of(expected_);
  ArrayCosts& wider = left.spec.dtype.itemsize() < right.spec.dtype.itemsize() ? right : left;
  return {std::move(wider.spec), combine(left.access, right.access)};
}

void Pairing::add_tile(ElementRange tile, const Task& task, Tally& total, std::mutex& mutex) const {
  const ElementRange range{on_boundary(tile.begin), on_boundary(tile.end)};
  if (range.empty()) return;
  const Array::Impl& actual = actual_.impl();
  const Array::Impl& expected = expected_.impl();
  const Tile a(actual, range, task);
  const Tile e(expected, range, task);
  Tally tally;
  std::unique_lock lock(mutex);
  tally.take_records(total);
  lock.unlock();

  Measurer measurer(rule_, tally, result_.map.columns > 0);
  for (std::uint64_t done = 0; done < range.size(); done += simd::error_block) {
    const Block block{a.bytes().data() + done * actual.itemsize(),
                      e.bytes().data() + done * expected.itemsize(),
                      std::min(simd::error_block, range.size() - done), range.begin + done};
    locate_errors(rule_, block, measurer.measure(block), result_.map, tally);
  }
  lock.lock();
  total.merge(tally);
}

std::optional<ArrayComparison> Pairing::conclude(const Tally& tally) {
  if (result_.reason) return result_;
  const auto rms = result_.is_atol_scaled ? std::nullopt : tally.expected_rms();
  if (auto scaled = rms ? rule_.scaled_to(*rms) : std::nullopt) {
    rule_ = std::move(*scaled);
    result_.tolerance = rule_.tolerance;
    result_.is_atol_scaled = true;
    const double excess = tally.counts.max_excess;
    if (excess > 0 && excess >= rule_.atol) return std::nullopt;
  }
  ArrayComparison result = result_;
  tally.report(rule_, actual_.spec().shape, result);
  result.passed = passes(result);
  return result;
}

void tally_all(std::span<const PairedRows> parts, const Execution& execution,
               const std::function<void(std::size_t, const Tally&)>& done) {
  struct Running {
    std::mutex mutex;
    /// Only while the part is under way, since a tally is large.
    std::unique_ptr<Tally> tally;
    std::uint64_t seen = 0;
  };
  std::vector<Running> running(parts.size());
  std::vector<ArrayCosts> costs;
  costs.reserve(parts.size());
  for (const auto [pairing, rows] : parts) costs.push_back(pairing->costs(rows));

  const auto add_tile = [&](std::size_t i, ElementRange tile, const Task& task) {
    const auto [pairing, rows] = parts[i];
    Running& own = running[i];
    std::unique_lock lock(own.mutex);
    if (!own.tally) own.tally = std::make_unique<Tally>();
    lock.unlock();
    const std::uint64_t start = rows.begin * pairing->actual().impl().row_elements();
    pairing->add_tile({start + tile.begin, start + tile.end}, task, *own.tally, own.mutex);
    lock.lock();
    own.seen += tile.size();
    if (own.seen == costs[i].spec.elements()) done(i, *std::exchange(own.tally, nullptr));
  };
  for_each_tile(costs, tile_limits(parts, execution), execution, "comparing", add_tile);
}

void compare_all(std::span<std::optional<Pairing>> pairings, const Execution& execution,
                 const RecordResult& record) {
  const auto conclude = [&](std::size_t i, const Tally& tally) {
    auto result = pairings[i]->conclude(tally);
    if (!result) return;
    pairings[i].reset();
    record(i, std::move(*result));
  };
  // A second round takes those whose `atol` the first has lowered.
  while (std::ranges::any_of(pairings, [](const auto& left) { return left.has_value(); })) {
    std::vector<PairedRows> parts;
    std::vector<std::size_t> positions;
    for (std::size_t i = 0; i < pairings.size(); ++i) {
      if (pairings[i] && pairings[i]->rows() == 0) conclude(i, {});
      if (!pairings[i]) continue;
      parts.push_back({&*pairings[i], {0, pairings[i]->rows()}});
      positions.push_back(i);
    }
    tally_all(parts, execution,
              [&](std::size_t part, const Tally& tally) { conclude(positions[part], tally); });
  }
}

ArrayComparison compare_arrays(const Array& actual, const Array& expected,
                               const PairOptions& options) {
  std::optional<Pairing> pairing(std::in_place, actual, expected, options);
  ArrayComparison result;
  compare_all({&pairing, 1}, options.execution,
              [&](std::size_t /*only*/, ArrayComparison own) { result = std::move(own); });
  return result;
}

}  // namespace shardwise
