#include "array/index.hpp"

#include <algorithm>
#include <utility>

#include "array/array_impl.hpp"
#include "array/descr.hpp"
#include "array/strided.hpp"
#include "base/arithmetic.hpp"
#include "base/text.hpp"

namespace shardwise {
namespace {

Positions positions_of(const Slice& slice, std::uint64_t length) {
  if (slice.step == 0) fail("The step of a slice cannot be zero.");
  const bool backwards = slice.step < 0;
  const auto size = static_cast<std::int64_t>(length);
  const std::int64_t lowest = backwards ? -1 : 0;
  const std::int64_t highest = lowest + size;
  const auto clip = [&](std::int64_t bound) {
    return std::clamp(bound < 0 ? bound + size : bound, lowest, highest);
  };
  const std::int64_t start = slice.start ? clip(*slice.start) : backwards ? highest : lowest;
  const std::int64_t stop = slice.stop ? clip(*slice.stop) : backwards ? lowest : highest;
  const std::int64_t distance = backwards ? start - stop : stop - start;
  if (distance <= 0) return {};
  const auto count = static_cast<std::uint64_t>(std::abs((distance - 1) / slice.step)) + 1;
  return {static_cast<std::uint64_t>(start), count, count > 1 ? slice.step : 1};
}

std::uint64_t position_of(std::int64_t number, std::uint64_t length, std::size_t axis) {
  const std::uint64_t position = static_cast<std::uint64_t>(number) + (number < 0 ? length : 0);
  if (position < length) return position;
  if (axis == 0) fail("Row {} is out of range: the array has {} rows.", number, length);
  fail("Index {} is out of range: axis {} has length {}.", number, axis, length);
}

IndexItem parse_item(std::string_view text) {
  const auto number = [&](std::string_view part) -> std::optional<std::int64_t> {
    part = trim(part);
    if (part.empty()) return std::nullopt;
    const bool negative = part.starts_with('-');
    const auto size = parse_typed_number(part.substr(negative ? 1 : 0));
    if (!size) fail("{} is no integer or slice.", excerpt(text));
    return (negative ? -1 : 1) * static_cast<std::int64_t>(std::min(*size, max_size));
  };
  if (text == "...") return Ellipsis{};
  const auto parts = split(text, ':');
  if (text.empty() || parts.size() > 3) fail("{} is no integer or slice.", excerpt(text));
  if (parts.size() == 1) return number(text).value_or(0);
  return Slice{number(parts[0]), number(parts[1]),
               parts.size() == 3 ? number(parts[2]).value_or(1) : 1};
}

}  // namespace

Indexed apply_index(const Array& array, std::span<const IndexItem> key) {
  const Shape& lengths = array.spec().shape;
  std::size_t named = 0;
  std::size_t ellipses = 0;
  for (const IndexItem& item : key) {
    if (std::holds_alternative<Ellipsis>(item)) {
      ++ellipses;
    } else if (!std::holds_alternative<NewAxis>(item)) {
      ++named;
    }
  }
  if (ellipses > 1) fail("An index can have only one ellipsis.");
  if (named > lengths.size())
    fail("Too many indices: {} for an array of {} axes.", named, lengths.size());

  std::vector<Positions> axes;
  Shape shape;
  const auto add_slice = [&](const Slice& slice) {
    axes.push_back(positions_of(slice, lengths[axes.size()]));
    shape.push_back(axes.back().count);
  };
  for (const IndexItem& item : key) {
    if (const auto* number = std::get_if<std::int64_t>(&item)) {
      axes.push_back({position_of(*number, lengths[axes.size()], axes.size()), 1});
    } else if (const auto* slice = std::get_if<Slice>(&item)) {
      add_slice(*slice);
    } else if (std::holds_alternative<NewAxis>(item)) {
      shape.push_back(1);
    } else {
      for (std::size_t i = named; i < lengths.size(); ++i) add_slice({});
    }
  }
  while (axes.size() < lengths.size()) add_slice({});
  if (shape.size() > max_axes)
    fail("The index would give {} axes, and the limit is {}.", shape.size(), max_axes);
  return {at_positions(array, axes), std::move(shape)};
}

std::vector<IndexItem> parse_index(std::string_view text) {
  std::vector<IndexItem> key;
  for (const std::string_view item : split(text, ',')) key.push_back(parse_item(trim(item)));
  return key;
}

std::vector<std::uint64_t> rows_in_slice(const Slice& slice, std::uint64_t length) {
  const Positions positions = positions_of(slice, length);
  std::vector<std::uint64_t> rows(positions.count);
  for (std::size_t i = 0; i < rows.size(); ++i) rows[i] = positions.at(i);
  return rows;
}

std::vector<std::uint64_t> rows_by_number(std::span<const std::int64_t> numbers,
                                          std::uint64_t length) {
  std::vector<std::uint64_t> rows(numbers.size());
  for (std::size_t i = 0; i < rows.size(); ++i) rows[i] = position_of(numbers[i], length, 0);
  return rows;
}

std::vector<std::uint64_t> rows_in_mask(std::span<const std::uint8_t> mask, std::uint64_t mask_rows,
                                        std::uint64_t length) {
  if (mask_rows != length)
    fail("The mask has {} entries, but the array {} rows.", mask_rows, length);
  if (mask.empty()) return {};
  const std::size_t width = mask.size() / length;
  // Every row is written down, and kept only if it is named: a random mask would defeat a branch.
  const auto unset = static_cast<std::size_t>(std::ranges::count(mask, 0));
  std::vector<std::uint64_t> rows(std::min<std::size_t>(length, mask.size() - unset) + 1);
  std::size_t count = 0;
  for (std::uint64_t row = 0; row < length; ++row) {
    std::uint8_t any = mask[row * width];
    for (std::size_t i = 1; i < width; ++i) any |= mask[row * width + i];
    rows[count] = row;
    count += any != 0 ? 1 : 0;
  }
  rows.resize(count);
  return rows;
}

DistinctRows distinct_rows(std::span<const std::uint64_t> rows) {
  if (rows.empty()) return {};
  DistinctRows distinct{{}, std::vector<std::uint64_t>(rows.size())};
  const auto [lowest, highest] = std::ranges::minmax(rows);
  if ((highest - lowest) / 8 < rows.size()) {
    // The rows are dense, so a table of all that lie between them is quicker than a sort.
    std::vector<std::uint64_t> table(highest - lowest + 1);
    for (const std::uint64_t row : rows) table[row - lowest] = 1;
    for (std::uint64_t i = 0; i < table.size(); ++i) {
      if (std::exchange(table[i], distinct.rows.size()) != 0) distinct.rows.push_back(lowest + i);
    }
    for (std::size_t i = 0; i < rows.size(); ++i) distinct.positions[i] = table[rows[i] - lowest];
    return distinct;
  }
  std::vector<std::pair<std::uint64_t, std::size_t>> sorted(rows.size());
  for (std::size_t i = 0; i < rows.size(); ++i) sorted[i] = {rows[i], i};
  std::ranges::sort(sorted);
  for (const auto& [row, i] : sorted) {
    if (distinct.rows.empty() || distinct.rows.back() != row) distinct.rows.push_back(row);
    distinct.positions[i] = distinct.rows.size() - 1;
  }
  return distinct;
}

}  // namespace shardwise
