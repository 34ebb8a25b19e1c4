#pragma once

#include <algorithm>
#include <memory>
#include <span>
#include <vector>

#include "tools/sweep/mlp/plan.hpp"

// A layout, worked out into what each tile holds and from where it copies, so that a timed run
// does no planning.

namespace shardwise::mlp {

/// A rectangle of a matrix, dense and row-major, in one planned tile's memory.
struct Buffer {
  Index tile = 0;
  Index offset = 0;
  Span rows, columns;

  [[nodiscard]] Index elements() const { return rows.size() * columns.size(); }
};

/// Hands out each tile's addresses in order, before there is any memory behind them.
class Reservations {
 public:
  explicit Reservations(Index tiles);

  /// Returns the offset, which is a whole number of cache lines.
  Index reserve(Index tile, Index elements);
  Buffer reserve(Index tile, Span rows, Span columns);

  /// What is reserved next lies over everything so far.
  void rewind();
  /// What is reserved next lies past everything so far.
  void skip_to_end();

  /// The most that each tile has had reserved.
  [[nodiscard]] const std::vector<Index>& ends() const { return ends_; }

 private:
  std::vector<Index> next_, ends_;
};

/// Every tile's own memory, side by side in the order of the execution tiles. It is left untouched,
/// so that each page ends up near the worker that uses it.
class TileMemory {
 public:
  TileMemory(const Reservations& reservations, const Layout& layout);

  [[nodiscard]] float* of(Index tile) const { return starts_[static_cast<std::size_t>(tile)]; }
  [[nodiscard]] std::span<float> of(const Buffer& buffer) const {
    return {of(buffer.tile) + buffer.offset, static_cast<std::size_t>(buffer.elements())};
  }

 private:
  std::shared_ptr<std::byte> memory_;
  std::vector<float*> starts_;
};

/// Elements that the caller addresses, as a rectangle of a matrix.
template <class Float>
struct Window {
  Float* data;
  Span rows, columns;
};

inline Span overlap(Span a, Span b) {
  const Index begin = std::max(a.begin, b.begin);
  return {begin, std::max(begin, std::min(a.end, b.end))};
}

/// Copies the elements that both windows have, and returns how many those are.
Index copy_overlap(const Window<const float>& from, const Window<float>& to);

/// A matrix as the tiles store it.
struct Stored {
  /// No element is in two of them.
  std::vector<Buffer> buffers;
  /// For each block of the matrix that a product uses, the buffers that hold some of it.
  std::vector<std::vector<Buffer>> sources;
};

/// Where a tile receives one block of a stored matrix.
struct ReceivedBlock {
  Buffer buffer;
  /// An index into `Stored::sources`.
  Index block = 0;
  /// Whether the block runs past all that is stored, into padding that must be made.
  bool needs_padding = false;
};

struct Multiplication {
  ReceivedBlock left, right;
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
