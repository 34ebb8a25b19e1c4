#pragma once

#include <vector>

#include "tools/sweep/mlp/plan.hpp"
#include "tools/sweep/mlp/tile_memory.hpp"

// A layout, worked out into what each tile holds and from where it copies, so that a timed run
// does no planning.

namespace shardwise::mlp {

/// A matrix as the tiles store it.
struct Stored {
  /// No element is in two of them.
  std::vector<Buffer> buffers;
  /// For each block of the matrix that a product uses, the buffers that hold some of it.
  std::vector<std::vector<Buffer>> sources;
};

/// Where a tile receives one block of a stored matrix.
struct Landing {
  Buffer buffer;
  /// An index into `Stored::sources`.
  Index block = 0;
  /// Whether the block runs past all that is stored, into padding that must be made.
  bool overhangs = false;
};

struct Multiplication {
  Landing left, right;
  Buffer partial;
};

/// The reduction of one piece, by its owner.
struct Sum {
  Span rows, columns;
  /// The tile whose partial it starts from.
  Index first;
  /// The tiles of the others, by epoch.
  std::vector<std::vector<Index>> arrivals;
  /// The offset of two accumulators and then the receive buffer.
  Index scratch;
};

struct Stage {
  Stored left, right;
  Index epochs = 0;
  /// These three are indexed by planned tile, and may end before the last.
  std::vector<Multiplication> multiplications;
  std::vector<std::vector<Sum>> sums;
  std::vector<Buffer> results;
};

/// A tile's memory has three parts: the working buffers, which the two stages use in turn; its
/// shards of the results; and its shares of the inputs.
struct Program {
  Stage up, down;
  /// By planned tile, the offset at which the inputs begin.
  std::vector<Index> inputs_begin;
  Reservations reservations;
};

/// Throws if the layout breaks a rule.
Program compile(const Layout& layout, const Sizes& sizes);

}  // namespace shardwise::mlp
