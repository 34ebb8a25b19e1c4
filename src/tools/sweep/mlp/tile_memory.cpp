#include "tools/sweep/mlp/tile_memory.hpp"

#include <numeric>

#include "base/arithmetic.hpp"
#include "base/os/memory.hpp"
#include "simd/tile_product.hpp"

namespace shardwise::mlp {
namespace {

constexpr std::uint64_t floats_per_line = 16;

template <class Float>
Float* address(const Window<Float>& window, Index row, Index column) {
  return window.data + (row - window.rows.begin) * window.columns.size() +
         (column - window.columns.begin);
}

}  // namespace

Reservations::Reservations(Index tiles) : next_(static_cast<std::size_t>(tiles)), ends_(next_) {}

Index Reservations::reserve(Index tile, Index elements) {
  const Index offset = next_[tile];
  next_[tile] = static_cast<Index>(checked_add(offset, round_up(elements, floats_per_line)));
  ends_[tile] = std::max(ends_[tile], next_[tile]);
  return offset;
}

Buffer Reservations::reserve(Index tile, Span rows, Span columns) {
  return {tile, reserve(tile, rows.size() * columns.size()), rows, columns};
}

void Reservations::rewind() { std::ranges::fill(next_, 0); }

void Reservations::skip_to_end() { next_ = ends_; }

TileMemory::TileMemory(const Reservations& reservations, const Layout& layout) {
  const std::vector<Index>& sizes = reservations.ends();
  const Index tiles = std::ssize(sizes);
  std::vector<std::uint64_t> offsets(sizes.size() + 1);
  for (Index tile = 0; tile < tiles; ++tile) offsets[layout.execution_tile(tile) + 1] = sizes[tile];
  std::partial_sum(offsets.begin(), offsets.end(), offsets.begin(), checked_add);

  memory_ = os::allocate(checked_multiply(offsets.back(), sizeof(float)), "the tiles' memory");
  auto* const first = reinterpret_cast<float*>(memory_.get());
  for (Index tile = 0; tile < tiles; ++tile) {
    starts_.push_back(first + offsets[layout.execution_tile(tile)]);
  }
}

Index copy_overlap(const Window<const float>& from, const Window<float>& to) {
  const Span rows = overlap(from.rows, to.rows);
  const Span columns = overlap(from.columns, to.columns);
  const Index elements = rows.size() * columns.size();
  if (elements == 0) return 0;
  const auto length = [](Span span) { return static_cast<std::size_t>(span.size()); };
  simd::copy_rows({length(rows), length(columns), address(from, rows.begin, columns.begin),
                   length(from.columns), address(to, rows.begin, columns.begin),
                   length(to.columns)});
  return elements;
}

}  // namespace shardwise::mlp
