#include "array/box.hpp"

#include <algorithm>
#include <cstring>
#include <ranges>
#include <utility>

#include "array/scattered.hpp"
#include "base/arithmetic.hpp"
#include "base/os/memory.hpp"
#include "simd/transpose.hpp"

namespace shardwise {
namespace {

/// A line of the input that is twice this long may be halved, and still be worth a system call.
constexpr std::uint64_t shortest_line_bytes = 16 * KiB;
/// A box writes at least this much of each output row, to fill whole cache lines.
constexpr std::uint64_t row_part_bytes = 128;
/// A block fits the L2 cache, unless the input is slow to read in parts of that size.
constexpr std::uint64_t smallest_box_bytes = MiB;
constexpr std::uint64_t largest_box_bytes = 16 * MiB;

std::int64_t times(std::uint64_t count, std::int64_t stride) {
  return static_cast<std::int64_t>(count) * stride;
}

/// Calls `visit(in, out)` with the offsets of every combination of indices.
template <class Visit>
void walk(std::span<const Axis> axes, std::int64_t in, std::int64_t out, const Visit& visit) {
  if (axes.empty()) return visit(in, out);
  const auto [length, in_stride, out_stride] = axes.front();
  for (std::uint64_t i = 0; i < length; ++i, in += in_stride, out += out_stride) {
    if (axes.size() == 1) {
      visit(in, out);
    } else {
      walk(axes.subspan(1), in, out, visit);
    }
  }
}

/// A size that is known when compiling makes each copy one instruction. 0 stands for any other.
template <std::size_t Size>
void copy_each(Axis axis, const std::byte* in, std::byte* out, std::size_t itemsize) {
  for (std::uint64_t i = 0; i < axis.length; ++i)
    std::memcpy(out + times(i, axis.out_stride), in + times(i, axis.in_stride),
                Size == 0 ? itemsize : Size);
}

/// How a box is read: as lines, each of which is one read that may have small gaps.
struct Lines {
  /// Positions among the box's axes, by rising stride. The first `within` lie along a line.
  std::vector<std::size_t> order;
  std::size_t within = 0;
  std::uint64_t bytes;
  std::uint64_t count = 1;

  Lines(const Box& box, std::size_t itemsize, std::uint64_t gap_bytes) : bytes(itemsize) {
    for (std::size_t i = box.axes.size(); i-- > 0;) order.push_back(i);
    std::ranges::stable_sort(order, {}, [&](std::size_t i) { return box.axes[i].step(); });
    for (; within < order.size() && box.axes[order[within]].step() <= bytes + gap_bytes; ++within)
      bytes += (box.axes[order[within]].length - 1) * box.axes[order[within]].step();
    for (const std::size_t i : std::span(order).subspan(within)) count *= box.axes[i].length;
  }

  /// The one whose halving does least harm to the length of the reads and of the writes.
  [[nodiscard]] std::size_t axis_to_halve(const Box& box, std::size_t itemsize) const {
    const bool shortens_lines =
        within == order.size() || (within > 0 && bytes >= 2 * shortest_line_bytes);
    const std::size_t outermost = (shortens_lines ? within : order.size()) - 1;
    const Axis& axis = box.axes[order[outermost]];
    const bool is_narrow_row =
        std::cmp_equal(axis.out_stride, itemsize) && axis.length * itemsize < 2 * row_part_bytes;
    return order[outermost - (is_narrow_row && outermost > 0 ? 1 : 0)];
  }
};

/// For a box that is one line.
void read_span(Box box, const Array::Impl& input, const Access& access, const Task& task) {
  const std::size_t itemsize = input.itemsize();
  const InputBytes extent = box.extent(itemsize);
  const ElementRange range =
      with_margins({extent.begin / itemsize, extent.end / itemsize}, input, access);
  const os::Scratch block(range.size() * itemsize);
  task.checkpoint();
  input.read_one(range, block.data(), task);
  box.in -= static_cast<std::int64_t>(range.begin * itemsize);
  copy_box(box, block.data(), itemsize);
}

void read_lines(const Box& box, const Lines& lines, const Array::Impl& input, const Access& access,
                const Task& task) {
  const std::size_t itemsize = input.itemsize();
  // A line that is part of an output row goes straight there.
  const bool is_direct = lines.within == 1 && lines.order.front() == box.axes.size() - 1 &&
                         std::cmp_equal(box.axes.back().in_stride, itemsize) &&
                         std::cmp_equal(box.axes.back().out_stride, itemsize);
  if (!is_direct && lines.count == 1) return read_span(box, input, access, task);
  const os::Scratch block(is_direct ? 0 : lines.count * lines.bytes);

  Box in_block{box.axes, 0, box.out};
  for (const std::size_t i : std::span(lines.order).first(lines.within))
    in_block.in -= std::min<std::int64_t>(0, times(box.axes[i].length - 1, box.axes[i].in_stride));
  std::vector<Axis> across;
  auto stride = static_cast<std::int64_t>(lines.bytes);
  for (const std::size_t i : std::span(lines.order).subspan(lines.within)) {
    across.insert(across.begin(), box.axes[i]);
    if (!is_direct) across.front().out_stride = stride;
    in_block.axes[i].in_stride = std::exchange(stride, times(box.axes[i].length, stride));
  }

  std::vector<Piece> pieces;
  pieces.reserve(lines.count);
  std::byte* const target = is_direct ? box.out : block.data();
  walk(across, box.in - in_block.in, 0, [&](std::int64_t in, std::int64_t out) {
    const std::uint64_t first = static_cast<std::uint64_t>(in) / itemsize;
    pieces.push_back({{first, first + lines.bytes / itemsize}, target + out});
  });
  read_scattered(input, access, pieces, task);
  if (!is_direct) copy_box(in_block, block.data(), itemsize);
}

void read_in_blocks(Box box, const Array::Impl& input, const Access& access,
                    std::uint64_t gap_bytes, const Task& task) {
  const std::size_t itemsize = input.itemsize();
  std::erase_if(box.axes, [](const Axis& axis) { return axis.length == 1; });
  if (box.axes.empty()) return read_span(std::move(box), input, access, task);
  const Lines lines(box, itemsize, gap_bytes);
  const std::uint64_t block_bytes = std::clamp(
      std::max(access.latency.read_bytes, access.batch_rows * input.row_elements() * itemsize),
      smallest_box_bytes, largest_box_bytes);
  // Each line also takes a piece to describe it.
  if (lines.count <= block_bytes / std::max(lines.bytes, 2 * sizeof(Piece)))
    return read_lines(box, lines, input, access, task);

  const std::size_t cut =
      access.latency.wants_order ? lines.order.back() : lines.axis_to_halve(box, itemsize);
  const Axis axis = box.axes[cut];
  // At a whole number of cache lines where possible, and in the order of the input.
  const std::uint64_t half = axis.length < 64 ? axis.length / 2 : round_down(axis.length / 2, 32);
  Box other = box;
  box.axes[cut].length = half;
  other.axes[cut].length = axis.length - half;
  other.in += times(half, axis.in_stride);
  other.out += times(half, axis.out_stride);
  if (axis.in_stride < 0) std::swap(box, other);
  read_in_blocks(std::move(box), input, access, gap_bytes, task);
  read_in_blocks(std::move(other), input, access, gap_bytes, task);
}

}  // namespace

InputBytes Box::extent(std::size_t itemsize) const {
  std::int64_t lowest = in;
  std::int64_t highest = in;
  for (const Axis& axis : axes)
    (axis.in_stride < 0 ? lowest : highest) += times(axis.length - 1, axis.in_stride);
  return {static_cast<std::uint64_t>(lowest), static_cast<std::uint64_t>(highest) + itemsize};
}

void for_each_box(const Box& whole, const Piece& piece, std::size_t itemsize,
                  const std::function<void(const Box&)>& visit) {
  for (std::uint64_t at = piece.range.begin; at < piece.range.end;) {
    // From the last axis outwards: whole axes while the position allows, and then part of one.
    Box box{{}, whole.in, piece.out + (at - piece.range.begin) * itemsize};
    std::uint64_t size = 1;
    std::uint64_t rest = at;
    bool can_grow = true;
    for (const Axis& axis : std::views::reverse(whole.axes)) {
      const std::uint64_t index = std::exchange(rest, rest / axis.length) % axis.length;
      box.in += times(index, axis.in_stride);
      if (!can_grow) continue;
      const std::uint64_t length = std::min(axis.length - index, (piece.range.end - at) / size);
      box.axes.insert(box.axes.begin(),
                      {length, axis.in_stride, static_cast<std::int64_t>(size * itemsize)});
      size *= length;
      can_grow = length == axis.length;
    }
    visit(box);
    at += size;
  }
}

void copy_box(const Box& box, const std::byte* input, std::size_t itemsize) {
  const auto size = static_cast<std::int64_t>(itemsize);
  std::vector<Axis> outer = box.axes;
  std::erase_if(outer, [](const Axis& axis) { return axis.length == 1; });
  const Axis inner = outer.empty() ? Axis{1, size, size} : outer.back();
  if (!outer.empty()) outer.pop_back();
  const auto for_each_start = [&](const auto& copy) {
    walk(outer, box.in, 0,
         [&](std::int64_t in, std::int64_t out) { copy(input + in, box.out + out); });
  };

  const auto down = std::ranges::find(outer, size, &Axis::in_stride);
  if (inner.out_stride == size && inner.in_stride == size) {
    for_each_start([&](auto* in, auto* out) { std::memcpy(out, in, inner.length * itemsize); });
  } else if (inner.out_stride == size && inner.in_stride > 0 && down != outer.end()) {
    const simd::Transposition shape{itemsize, down->length, inner.length, inner.step(),
                                    static_cast<std::size_t>(down->out_stride)};
    outer.erase(down);
    for_each_start([&](auto* in, auto* out) { simd::transpose(shape, in, out); });
  } else {
    const auto copy = size == 1   ? copy_each<1>
                      : size == 2 ? copy_each<2>
                      : size == 4 ? copy_each<4>
                      : size == 8 ? copy_each<8>
                                  : copy_each<0>;
    for_each_start([&](auto* in, auto* out) { copy(inner, in, out, itemsize); });
  }
}

ElementRange with_margins(ElementRange range, const Array::Impl& input, const Access& access) {
  // The gaps within short rows are read anyway. With the two ends, a column covers its shards, and
  // so their checksums are tested. Neighbouring reads then overlap, which a stream cannot afford.
  const std::uint64_t row = input.row_elements();
  const bool is_free = row * input.itemsize() <= access.latency.gap_bytes && !access.computed &&
                       !access.latency.wants_order && !range.empty();
  return is_free ? ElementRange{round_down(range.begin, row), round_up(range.end, row)} : range;
}

void read_box(Box box, const Array::Impl& input, const Access& access, const Task& task) {
  // A network joins near reads itself, but not as cheaply as a line does.
  const std::uint64_t gap_bytes =
      access.latency.waiting_reads > 0 ? Latency().gap_bytes : access.latency.gap_bytes;
  if (!access.computed) return read_in_blocks(std::move(box), input, access, gap_bytes, task);
  try {
    read_in_blocks(box, input, access, gap_bytes, task);
  } catch (const Error& error) {
    if (error.kind() != ErrorKind::invalid) throw;
    // The element that failed may lie in a gap. Reading none of those is much slower.
    read_in_blocks(std::move(box), input, access, 0, task);
  }
}

}  // namespace shardwise
