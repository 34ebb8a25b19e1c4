#include "tools/sweep/mlp/model.hpp"

#include <algorithm>

namespace shardwise::mlp {
namespace {

constexpr Index elements_per_word = 2;
constexpr Index exchange_cycles = 600;

/// A count for each tile.
class PerTile {
 public:
  explicit PerTile(const Geometry& geometry) : counts_(geometry.blocks.size()) {}

  void add(Index tile, Index count) { counts_[static_cast<std::size_t>(tile)] += count; }
  [[nodiscard]] Index most() const { return std::ranges::max(counts_); }

 private:
  std::vector<Index> counts_;
};

void add_epoch(const Geometry& geometry, Index epoch, Traffic& traffic) {
  PerTile sent(geometry);
  PerTile received(geometry);
  PerTile summing(geometry);
  for (const Piece& piece : geometry.pieces) {
    std::vector<Index> senders = geometry.arrivals(piece, epoch);
    summing.add(piece.owner, sum_cycles(piece.elements(), std::ssize(senders) + 1));
    if (epoch == 0 && !piece.starts_locally()) senders.push_back(piece.contributors.front());
    for (const Index sender : senders) {
      sent.add(sender, piece.elements());
      received.add(piece.owner, piece.elements());
      traffic.moved += piece.elements();
    }
  }
  const Index bound = std::max(sent.most(), received.most()) / elements_per_word;
  traffic.bound += bound;
  traffic.cycles += bound + exchange_cycles + summing.most();
}

}  // namespace

// The formula is the one that the ipu-stack project publishes.
Index sum_cycles(Index elements, Index partials) {
  return 282 + 6 * grains_in(elements, 48) * (11 + 2 * (partials - 1));
}

Traffic reduction_traffic(const Geometry& geometry) {
  Traffic traffic{.epochs = geometry.epochs};
  for (Index epoch = 0; epoch < geometry.epochs; ++epoch) add_epoch(geometry, epoch, traffic);
  PerTile scratch(geometry);
  for (const Piece& piece : geometry.pieces) {
    scratch.add(piece.owner, (geometry.batch + 2) * piece.elements());
  }
  traffic.scratch = scratch.most();
  return traffic;
}

Index operand_bound(const Geometry& geometry) {
  Index most = 0;
  for (const Block& block : geometry.blocks) {
    most = std::max(most, block.inner.size() * (block.rows.size() + block.columns.size()));
  }
  return most / elements_per_word;
}

Index activation_pairs(const Geometry& geometry, const Layout& layout, Index tiles) {
  std::vector<const Block*> placed(static_cast<std::size_t>(tiles));
  for (const Block& block : geometry.blocks) {
    placed[static_cast<std::size_t>(layout.execution_tile(block.tile))] = &block;
  }
  Index pairs = 0;
  for (std::size_t even = 0; even + 1 < placed.size(); even += 2) {
    const Block* a = placed[even];
    const Block* b = placed[even + 1];
    if (a != nullptr && b != nullptr && a->rows == b->rows && a->inner == b->inner) ++pairs;
  }
  return pairs;
}

Model model_of(const Layout& layout, const Sizes& sizes) {
  const Geometry down = geometry_of(layout.down, sizes.down());
  return {reduction_traffic(geometry_of(layout.up, sizes.up())), reduction_traffic(down),
          operand_bound(down), activation_pairs(down, layout, sizes.tiles)};
}

}  // namespace shardwise::mlp
