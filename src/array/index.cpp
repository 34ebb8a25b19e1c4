#include "array/index.hpp"

#include <algorithm>
#include <bit>
#include <utility>

#include "array/array_impl.hpp"
#include "array/descr.hpp"
#include "array/strided.hpp"
#include "base/arithmetic.hpp"
#include "base/os/memory.hpp"
#include "shardwise/views.hpp"

namespace shardwise {
namespace {

/// The most that a thread holds of rows from which only parts are wanted, unless one row is larger.
constexpr std::uint64_t most_held_bytes = 32 * MiB;

/// Evenly spaced positions on one axis.
struct Positions {
  std::uint64_t first = 0;
  std::uint64_t count = 0;
  std::int64_t step = 1;

  [[nodiscard]] std::uint64_t at(std::uint64_t i) const {
    return first + i * static_cast<std::uint64_t>(step);
  }
  [[nodiscard]] std::vector<std::uint64_t> all() const {
    std::vector<std::uint64_t> listed(count);
    for (std::uint64_t i = 0; i < count; ++i) listed[i] = at(i);
    return listed;
  }
};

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

Array strided_box(const Array& array, std::span<const Positions> axes) {
  Shape shape(axes.size());
  std::vector<std::int64_t> strides(axes.size());
  std::uint64_t offset = 0;
  std::uint64_t stride = 1;
  for (std::size_t i = axes.size(); i-- > 0; stride *= array.spec().shape[i]) {
    shape[i] = axes[i].count;
    strides[i] = axes[i].step * static_cast<std::int64_t>(stride);
    offset += axes[i].first * stride;
  }
  return strided(array, array.spec().elements() == 0 ? 0 : offset, std::move(shape),
                 std::move(strides));
}

/// The same box from every row of an array whose rows should be read whole. It reads a block of
/// whole rows, and takes a strided view of that.
class PartsOfRows final : public Derived {
 public:
  PartsOfRows(const Array& rows, Array box, std::vector<Positions> axes)
      : Derived(box.spec(), rows), box_(std::move(box)), axes_(std::move(axes)) {
    const Access access = base().access(base().all());
    const std::uint64_t row_bytes = base().row_elements() * itemsize();
    block_rows_ = std::max({std::uint64_t{1}, access.latency.read_bytes / row_bytes,
                            std::min(access.batch_rows, most_held_bytes / row_bytes)});
  }

  void read(std::span<const Piece> pieces, const Task& task) const override {
    const std::uint64_t width = row_elements();
    ArraySpec held = base().spec();
    std::vector<Positions> axes = axes_;
    for (const auto& [range, out] : pieces) {
      for (std::uint64_t at = range.begin; at < range.end;) {
        task.checkpoint();
        const std::uint64_t origin = round_down(at, width);
        const std::uint64_t end = std::min(range.end, origin + block_rows_ * width);
        held.shape.front() = axes.front().count = divide_up(end - origin, width);
        const os::Scratch block(held.bytes());
        base().read_one(rows_under({at, end}), block.data(), task);
        const Array parts = strided_box(view(block.data(), held), axes);
        parts.impl().read_one({at - origin, end - origin}, out + (at - range.begin) * itemsize(),
                              task);
        at = end;
      }
    }
  }

  [[nodiscard]] Access access(ElementRange range) const override {
    const ElementRange under = rows_under(range);
    Access access = base().access(under);
    const auto own = [&](std::uint64_t at) { return at / base().row_elements() * row_elements(); };
    for (ElementRange& run : access.sequential)
      run = intersect(range, {own(run.begin), own(run.end)});
    access.batch_rows = std::max<std::uint64_t>(access.batch_rows, 1);
    // The planner sees the size of the parts, but the work follows the size of the rows.
    access.effort *= std::bit_floor(base().row_elements() / row_elements());
    if (access.latency.waiting_reads > 0)
      access.files += under.size() * itemsize() / access.latency.read_bytes;
    return access;
  }

  void find_checks(ElementRange /*range*/, std::vector<CheckedRange>& /*found*/) const override {}
  void pack(Packer& out, ElementRange range) const override { box_.impl().pack(out, range); }

 private:
  [[nodiscard]] ElementRange rows_under(ElementRange range) const {
    return {range.begin / row_elements() * base().row_elements(),
            divide_up(range.end, row_elements()) * base().row_elements()};
  }

  Array box_;  ///< The same elements, as a plain strided view.
  std::vector<Positions> axes_;
  std::uint64_t block_rows_;
};

/// Only in plain files does a small piece of a row cost little more than its bytes. Rows that have
/// a checksum are read whole too, so that damage is found by whoever reads a column.
bool should_read_whole(const Array::Impl& array, const Positions& rows) {
  const auto [lowest, highest] = std::minmax({rows.first, rows.at(rows.count - 1)});
  const ElementRange range{lowest * array.row_elements(), (highest + 1) * array.row_elements()};
  const Access access = array.access(range);
  std::vector<CheckedRange> checks;
  array.find_checks(range, checks);
  return access.computed || access.batch_rows > 0 || !access.sequential.empty() ||
         access.latency.waiting_reads > 0 || !checks.empty();
}

Array box_of(const Array& array, std::vector<Positions> axes) {
  if (axes.empty()) return array;
  const Positions rows = axes.front();
  bool whole_rows = true;
  for (std::size_t i = 1; i < axes.size(); ++i)
    whole_rows = whole_rows && axes[i].step == 1 && axes[i].count == array.spec().shape[i];
  const RowRange run{rows.first, rows.first + rows.count};
  if (whole_rows && rows.step == 1) return slice(array, run);
  if (array.spec().bytes() == 0 || std::ranges::count(axes, 0U, &Positions::count) > 0 ||
      !should_read_whole(array.impl(), rows)) {
    return strided_box(array, axes);
  }

  Array chosen = rows.step == 1 ? slice(array, run) : take(array, rows.all());
  if (whole_rows) return chosen;
  axes.front() = {0, rows.count};
  return make_array<PartsOfRows>(chosen, strided_box(chosen, axes), axes);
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
  return {box_of(array, std::move(axes)), std::move(shape)};
}

std::vector<std::uint64_t> rows_in_slice(const Slice& slice, std::uint64_t length) {
  return positions_of(slice, length).all();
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
