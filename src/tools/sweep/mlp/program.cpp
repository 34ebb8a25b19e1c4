#include "tools/sweep/mlp/program.hpp"

#include <map>
#include <numeric>
#include <utility>

#include "base/arithmetic.hpp"
#include "base/fail.hpp"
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

/// `Multiplication::left` or `Multiplication::right`.
using Side = ReceivedBlock Multiplication::*;

Stage reserve_working_buffers(const Geometry& geometry, Reservations& memory) {
  Stage stage;
  stage.epochs = geometry.epochs;
  for (const Block& block : geometry.blocks) {
    stage.multiplications.push_back({{memory.reserve(block.tile, block.rows, block.inner)},
                                     {memory.reserve(block.tile, block.inner, block.columns)},
                                     memory.reserve(block.tile, block.rows, block.columns)});
  }
  stage.sums.resize(geometry.shards.size());
  for (const Piece& piece : geometry.pieces) {
    Sum sum{piece.rows,
            piece.columns,
            piece.contributors[piece.first],
            {},
            memory.reserve(piece.owner, (geometry.batch + 2) * piece.elements())};
    for (Index epoch = 0; epoch < geometry.epochs; ++epoch) {
      sum.arrivals.push_back(geometry.arrivals(piece, epoch));
    }
    stage.sums[piece.owner].push_back(std::move(sum));
  }
  return stage;
}

std::vector<Buffer> reserve_results(const Geometry& geometry, Reservations& memory) {
  std::vector<Buffer> results;
  results.reserve(geometry.shards.size());
  for (const Shard& shard : geometry.shards) {
    results.push_back(memory.reserve(shard.tile, shard.rows, shard.columns));
  }
  return results;
}

/// Numbers the distinct blocks on one side of a product, and returns who receives each.
std::vector<std::vector<ReceivedBlock*>> group_by_block(Stage& stage, Side side) {
  std::vector<std::vector<ReceivedBlock*>> groups;
  std::map<std::pair<Index, Index>, Index> numbers;
  for (Multiplication& multiplication : stage.multiplications) {
    ReceivedBlock& received = multiplication.*side;
    const auto [found, is_new] = numbers.try_emplace(
        {received.buffer.rows.begin, received.buffer.columns.begin}, std::ssize(groups));
    if (is_new) groups.emplace_back();
    received.block = found->second;
    groups[received.block].push_back(&received);
  }
  return groups;
}

/// Splits the rows of each block of an input over the tiles that use it.
Stored share_input(Stage& stage, Side side, Reservations& memory) {
  Stored stored;
  for (const std::vector<ReceivedBlock*>& users : group_by_block(stage, side)) {
    const Buffer& block = users.front()->buffer;
    const auto parts = split_axis(block.rows.size(), std::ssize(users), 1);
    std::vector<Buffer>& shares = stored.sources.emplace_back();
    for (std::size_t i = 0; i < users.size() && parts[i].size() > 0; ++i) {
      const Span rows{block.rows.begin + parts[i].begin, block.rows.begin + parts[i].end};
      shares.push_back(memory.reserve(users[i]->buffer.tile, rows, block.columns));
      stored.buffers.push_back(shares.back());
    }
  }
  return stored;
}

/// Finds each block of the hidden activations among the shards in which the up product left them.
Stored find_hidden(Stage& down, const std::vector<Buffer>& shards) {
  Stored stored{shards, {}};
  for (const std::vector<ReceivedBlock*>& users : group_by_block(down, &Multiplication::left)) {
    const Buffer& block = users.front()->buffer;
    std::vector<Buffer>& holders = stored.sources.emplace_back();
    Index found = 0;
    for (const Buffer& shard : shards) {
      const Index shared =
          overlap(shard.rows, block.rows).size() * overlap(shard.columns, block.columns).size();
      if (shared > 0) holders.push_back(shard);
      found += shared;
    }
    for (ReceivedBlock* const user : users) user->needs_padding = found < block.elements();
  }
  return stored;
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

Program compile(const Layout& layout, const Sizes& sizes) {
  check_sizes(sizes);
  if (const auto rule = broken_rule(layout, sizes)) fail("the layout cannot be run: {}", *rule);
  const Geometry up_geometry = geometry_of(layout.up, sizes.up());
  const Geometry down_geometry = geometry_of(layout.down, sizes.down());

  Reservations memory(sizes.tiles);
  Stage up = reserve_working_buffers(up_geometry, memory);
  memory.rewind();
  Stage down = reserve_working_buffers(down_geometry, memory);
  memory.skip_to_end();
  up.results = reserve_results(up_geometry, memory);
  down.results = reserve_results(down_geometry, memory);

  std::vector<Index> inputs_begin = memory.ends();
  up.left = share_input(up, &Multiplication::left, memory);
  up.right = share_input(up, &Multiplication::right, memory);
  down.left = find_hidden(down, up.results);
  down.right = share_input(down, &Multiplication::right, memory);
  return {std::move(up), std::move(down), std::move(inputs_begin), std::move(memory)};
}

}  // namespace shardwise::mlp
