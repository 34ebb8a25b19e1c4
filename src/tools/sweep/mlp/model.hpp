#pragma once

#include "tools/sweep/mlp/plan.hpp"

// What a layout would cost on a Graphcore C600, in float16, worked out from its geometry alone.
// Nothing is fitted. A word is 4 bytes, and a tile sends one and receives one in a cycle.

namespace shardwise::mlp {

inline constexpr Index float16_bytes = 2;

/// `partials` includes the accumulator.
Index sum_cycles(Index elements, Index partials);

/// One product's reduction.
struct Traffic {
  Index epochs = 0;
  /// Over the epochs, the sum of the most words that any tile sends or receives.
  Index bound = 0;
  /// Elements that go from one tile to another, padding included.
  Index moved = 0;
  /// The fullest tile's accumulators and receive buffers, in elements.
  Index scratch = 0;
  /// Over the epochs, the sum of the bound, an exchange's fixed cost and the slowest tile's sums.
  Index cycles = 0;
};

Traffic reduction_traffic(const Geometry& geometry);

/// The words of the largest block's two operands: the exchange's bound if no tiles are paired.
Index operand_bound(const Geometry& geometry);
/// How many pairs of execution tiles (2i, 2i + 1) multiply by the same block of activations, which
/// the device can send to both at twice the speed.
Index activation_pairs(const Geometry& geometry, const Layout& layout, Index tiles);

/// Of a layout that breaks no rule.
struct Model {
  Traffic up, down;
  /// Both are of the down product's operands.
  Index gather_bound = 0;
  Index pairs = 0;

  [[nodiscard]] Index cycles() const { return up.cycles + down.cycles; }
};

Model model_of(const Layout& layout, const Sizes& sizes);

}  // namespace shardwise::mlp
