#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

// How Y = GELU(X W1) W2 is laid over tiles: the plans, and the geometry that follows from them.
// Nothing here holds data. Tiles are planned tiles, which only a Layout's mapping places.

namespace shardwise::mlp {

using Index = std::int64_t;

inline constexpr Index row_grain = 2;
/// Of the inner axis too.
inline constexpr Index column_grain = 16;

/// How many grains cover an extent.
constexpr Index grains_in(Index extent, Index grain) { return (extent + grain - 1) / grain; }

/// [rows, inner] times [inner, columns], before any padding.
struct Product {
  Index rows, inner, columns;
};

struct Sizes {
  Index rows = 729;
  /// The width of X and of Y.
  Index inner = 1152;
  Index hidden = 4304;
  Index tiles = 1472;

  Product up() const { return {rows, inner, hidden}; }
  Product down() const { return {rows, hidden, inner}; }
  bool operator==(const Sizes&) const = default;
};

/// The values are the operation ids of the text form.
enum class Operation { up = 0, down = 2 };
/// Where an IPU keeps the weights. It changes nothing on a CPU.
enum class Memory { interleaved, standard };

/// One product's plan.
struct Plan {
  Operation operation = Operation::up;
  /// The compute grid: parts along the rows, the output's columns and the inner axis.
  Index r = 1, c = 1, k = 1;
  /// The sums are owned by a grid of (r * result_rows) by (c * result_columns) shards.
  Index result_rows = 1, result_columns = 1;
  /// The most partials that a piece receives in an epoch. Nothing means all of them at once.
  std::optional<Index> batch{};
  Memory memory = Memory::interleaved;

  bool operator==(const Plan&) const = default;
};

/// Entry t is the execution tile on which planned tile t runs.
using Mapping = std::vector<Index>;

struct Layout {
  Plan up, down;
  /// Empty for the identity.
  Mapping mapping{};

  Index execution_tile(Index planned) const {
    return mapping.empty() ? planned : mapping[static_cast<std::size_t>(planned)];
  }
  bool operator==(const Layout&) const = default;
};

/// Throws if a size is not positive, or is too large to try.
void check_sizes(const Sizes& sizes);
/// The rule that it breaks, if any. All the geometry below needs a plan that breaks none.
std::optional<std::string> broken_rule(const Plan& plan, const Product& product, Index tiles);
std::optional<std::string> broken_rule(const Mapping& mapping, Index tiles);
/// Also that the mapping is a permutation of the tiles.
std::optional<std::string> broken_rule(const Layout& layout, const Sizes& sizes);

/// [begin, end), in padded coordinates: it may run past the real extent, where the values are 0.
struct Span {
  Index begin = 0, end = 0;

  Index size() const { return end - begin; }
  bool operator==(const Span&) const = default;
};

/// Whole grains, in order, with the longer parts first.
std::vector<Span> split_axis(Index extent, Index parts, Index grain);
/// Equal parts, padded to a multiple of the column grain.
std::vector<Span> split_inner(Index extent, Index parts);

/// What one tile multiplies.
struct Block {
  Index tile;
  Span rows, inner, columns;
};

/// The part of the result that one tile owns.
struct Shard {
  Index tile;
  Span rows, columns;
};

/// Where a shard meets the output of one column of K blocks. Each is summed on its own.
struct Piece {
  Index owner;
  Span rows, columns;
  /// The K tiles that hold a partial of it, in the order of their inner parts.
  std::vector<Index> contributors;
  /// Which contributor's partial the sum starts from: the owner's own, or else number 0, which
  /// then travels in epoch 0 straight into the accumulator.
  Index first;

  Index elements() const { return rows.size() * columns.size(); }
  bool starts_locally() const { return contributors[static_cast<std::size_t>(first)] == owner; }
};

struct Geometry {
  /// Both are indexed by planned tile. Later tiles have no block, or no shard.
  std::vector<Block> blocks;
  std::vector<Shard> shards;
  /// Ordered by owner.
  std::vector<Piece> pieces;
  /// B: each piece has two accumulators and a receive buffer of B partials. 0 when K is 1.
  Index batch;
  /// ceil((K - 1) / B). With K = 1 it is 1, in which nothing moves and nothing is added.
  Index epochs;

  /// The tiles whose partials a piece receives in that epoch and adds, in order. The first partial
  /// is not among them.
  std::vector<Index> arrivals(const Piece& piece, Index epoch) const;
};

Geometry geometry_of(const Plan& plan, const Product& product);

/// op:RxCxK:rrxrc:columns:memory:orientation:reduction:local
std::string to_text(const Plan& plan, const Product& product);
/// Reads that form, and throws if it is malformed or for another operation. Any field may be left
/// out, as in "5x3:batch-4", and is then as in `plan`. A new compute grid brings the result factors
/// K by 1, unless others are given.
Plan amend_plan(Plan plan, std::string_view text, const Product& product);

}  // namespace shardwise::mlp
