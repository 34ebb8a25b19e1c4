#pragma once

#include <cstdint>
#include <functional>
#include <vector>

#include "random/numpy_generator.hpp"
#include "tools/corpus/synth/draws.hpp"

namespace shardwise::corpus {

/// Rows that are drawn one after another from a stream that cannot seek. It remembers where each
/// row that it has passed begins, in 48 bytes, so it skips no row twice. Thread-safe and fork-safe.
class Chunk {
 public:
  /// Makes all the draws of one row, and no others.
  using RowDraws = std::function<void(Draws&)>;

  explicit Chunk(std::uint64_t seed) : starts_{NumpyGenerator(seed)} {}

  /// Runs `draw` at the start of `row`, after running `skip` for any earlier rows not yet passed.
  void visit(std::uint64_t row, const RowDraws& skip, const RowDraws& draw) const;

 private:
  mutable std::vector<NumpyGenerator> starts_;  ///< Guarded by `fork_safe_mutex<Chunk>`.
};

}  // namespace shardwise::corpus
