#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string_view>
#include <variant>
#include <vector>

#include "shardwise/array.hpp"

// NumPy's indices, as views. Nothing here reads: every error is about the index.

namespace shardwise {

/// As in Python: a negative bound counts from the end, and one that is out of range is clipped.
struct Slice {
  std::optional<std::int64_t> start{};
  std::optional<std::int64_t> stop{};
  std::int64_t step = 1;
};
struct NewAxis {};
struct Ellipsis {};

using IndexItem = std::variant<std::int64_t, Slice, NewAxis, Ellipsis>;

struct Indexed {
  /// It keeps every axis, so that it is still read row by row. An integer leaves one of length 1.
  Array elements;
  /// The shape that NumPy gives those elements.
  Shape shape;
};

/// NumPy's basic indexing. A read of the result needs little memory besides its destination.
Indexed apply_index(const Array& array, std::span<const IndexItem> key);

/// An index as it is written between brackets: "0:4, -1, ..., ::2".
std::vector<IndexItem> parse_index(std::string_view text);

// The rows that an index names, among `length` rows, in the form that `take` needs.

std::vector<std::uint64_t> rows_in_slice(const Slice& slice, std::uint64_t length);
/// Negative numbers count from the end.
std::vector<std::uint64_t> rows_by_number(std::span<const std::int64_t> numbers,
                                          std::uint64_t length);
/// The mask has `mask_rows` rows of equal width. A row is named if any of its bytes is not 0.
std::vector<std::uint64_t> rows_in_mask(std::span<const std::uint8_t> mask, std::uint64_t mask_rows,
                                        std::uint64_t length);

struct DistinctRows {
  /// Ascending.
  std::vector<std::uint64_t> rows;
  /// Where each of the given rows is among those.
  std::vector<std::uint64_t> positions;
};

/// For an index that goes on to choose within rows, so that a repeated row is held once.
DistinctRows distinct_rows(std::span<const std::uint64_t> rows);

}  // namespace shardwise
