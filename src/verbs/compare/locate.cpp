#include "verbs/compare/measure.hpp"

#include <algorithm>
#include <cmath>

#include "base/arithmetic.hpp"
#include "base/scalars.hpp"
#include "simd/cast.hpp"

namespace shardwise {
namespace {

template <class T>
T cast_one(Scalar from, const std::byte* element, Scalar to) {
  T value{};
  std::ignore = simd::cast(from, element, to, reinterpret_cast<std::byte*>(&value), 1);
  return value;
}

Difference::Value value_at(const DType& dtype, const std::byte* values, std::size_t i) {
  const std::byte* element = values + i * dtype.itemsize();
  const Scalar scalar = dtype.scalar();
  if (scalar == Scalar::opaque) {
    constexpr std::size_t longest = 64;
    std::string hex;
    for (const std::byte byte : std::span(element, std::min(dtype.itemsize(), longest))) {
      hex += fmt::format("{:02x}", std::to_integer<int>(byte));
    }
    return dtype.itemsize() > longest ? hex + "..." : hex;
  }
  switch (info(scalar).letter) {
    case 'b':
    case 'i':
      return cast_one<std::int64_t>(scalar, element, Scalar::int64);
    case 'u':
      return cast_one<std::uint64_t>(scalar, element, Scalar::uint64);
    case 'c':
      return cast_one<std::complex<double>>(scalar, element, Scalar::complex128);
    default:
      return cast_one<double>(scalar, element, Scalar::float64);
  }
}

void find_worst(const Rule& rule, const Block& block, const Measured& measured, Tally& tally) {
  const std::uint64_t start = block.start;
  if (!Severity{measured.mismatches > 0, measured.largest, start}.outranks(tally.bar)) return;
  // Backwards, since errors that grow along the array would otherwise each displace another.
  for (std::size_t i = block.count; i-- > 0;) {
    const double error = measured.errors[i];
    if (tally.bar.mismatch && error > -tally.bar.error) continue;
    const Severity severity{std::signbit(error), std::abs(error), start + i};
    if (severity.outranks(tally.bar)) tally.consider({severity});
  }
  for (RankedError& ranked : tally.worst) {
    if (ranked.severity.position < start) continue;
    ranked.actual = value_at(rule.actual, block.actual, ranked.severity.position - start);
    ranked.expected = value_at(rule.expected, block.expected, ranked.severity.position - start);
  }
}

void draw(std::span<const double> errors, std::uint64_t start, const ErrorMap& map, Tally& tally) {
  tally.cells.resize(divide_up(map.rows, map.cell_rows) * map.cells_across);
  std::uint64_t row = start / map.columns;
  for (std::uint64_t column = start % map.columns; !errors.empty(); ++row, column = 0) {
    ErrorMap::Cell* cell =
        &tally.cells[row / map.cell_rows * map.cells_across + column / map.cell_columns];
    std::uint64_t cell_end = round_down(column, map.cell_columns) + map.cell_columns;
    for (; column < map.columns && !errors.empty(); ++cell, cell_end += map.cell_columns) {
      const std::size_t count = std::min(std::min(cell_end, map.columns) - column, errors.size());
      ErrorMap::Cell found = *cell;
      for (const double error : errors.first(count)) {
        found.max_abs = std::max(found.max_abs, std::isfinite(error) ? std::abs(error) : 0);
        found.mismatches += std::signbit(error) ? 1 : 0;
      }
      *cell = found;
      errors = errors.subspan(count);
      column += count;
    }
  }
}

}  // namespace

ErrorMap plan_map(const Shape& shape, std::uint64_t cells) {
  const std::uint64_t elements = ArraySpec{Scalar::boolean, shape}.elements();
  if (cells == 0 || elements == 0) return {};
  // Twice as wide as high, like the space that a page has for it.
  const auto across = static_cast<std::uint64_t>(std::sqrt(2.0 * static_cast<double>(cells)));
  ErrorMap map;
  map.columns = shape.size() > 1
                    ? shape.back()
                    : std::min(elements, across * divide_up(elements, cells - cells % across));
  map.rows = divide_up(elements, map.columns);
  map.cell_columns = divide_up(map.columns, across);
  map.cells_across = divide_up(map.columns, map.cell_columns);
  map.cell_rows = divide_up(map.rows, std::min(across, cells / map.cells_across));
  return map;
}

void locate_errors(const Rule& rule, const Block& block, const Measured& measured,
                   const ErrorMap& map, Tally& tally) {
  if (measured.errors.empty() || (measured.mismatches == 0 && measured.largest == 0)) return;
  const std::uint64_t start = block.start;
  if (measured.mismatches > 0 && start < tally.counts.first_mismatch) {
    const auto first =
        std::ranges::find_if(measured.errors, [](double e) { return std::signbit(e); });
    tally.counts.first_mismatch =
        start + static_cast<std::uint64_t>(first - measured.errors.begin());
  }
  find_worst(rule, block, measured, tally);
  if (map.columns > 0) draw(measured.errors, start, map, tally);
}

}  // namespace shardwise
