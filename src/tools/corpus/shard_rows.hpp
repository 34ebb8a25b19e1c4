#pragma once

#include <chrono>
#include <cmath>
#include <cstdint>
#include <span>
#include <string_view>
#include <vector>

#include "formats/corpus/layout.hpp"
#include "shardwise/array.hpp"
#include "shardwise/execution.hpp"
#include "shardwise/ranks.hpp"
#include "shardwise/recipe.hpp"
#include "tools/corpus/synth/moments.hpp"

// Making a recipe's rows as a shard stores them, for building and for verifying.

namespace shardwise::corpus {

/// Rows in the form in which they are stored: `(row - mean) / deviation` as float16.
struct NormalisedRows {
  std::uint64_t length = 0;
  std::vector<Half> payload{};
  std::vector<float> means{};
  std::vector<float> deviations{};

  [[nodiscard]] std::span<const Half> row(std::size_t index) const {
    return std::span(payload).subspan(index * length, length);
  }
  /// Whether the row failed to factorise.
  [[nodiscard]] bool failed(std::size_t index) const { return std::isnan(means[index]); }
};

/// Replaces `values`, a row of `recipe`, by `(values - mean) / deviation`, and returns those two.
/// For a row that `is_stored`, they may be rounded.
Moments<float> normalise_row(std::span<float> values, const Recipe& recipe, bool is_stored);
/// Generates and normalises `rows`, which are the recipe's, in parallel.
NormalisedRows normalise(const Recipe& recipe, const Array& rows, const Execution& execution);

/// Divides work on many rows into batches of bounded size, which grow until one takes a second.
class BatchSizer {
 public:
  /// Progress is reported for the whole of `rows`. A batch is for `ranks` processes like this one.
  BatchSizer(std::string_view stage, std::uint64_t rows, std::uint64_t length,
             const Execution& execution, unsigned ranks = 1);

  /// How many rows to take next, if `left` remain. It also reports progress.
  std::uint64_t next(std::uint64_t left);
  /// For the work on that batch.
  [[nodiscard]] Execution execution() const;

 private:
  const Execution& outer_;
  Progress progress_;
  std::uint64_t largest_;
  std::uint64_t size_;
  std::uint64_t current_ = 0;
  std::chrono::steady_clock::time_point started_{};
};

// Ranks generate a batch together, and the root alone writes it. So the bytes, the lock and
// resuming are those of one process, and the ranks need no file system in common.

/// On the root.
NormalisedRows generate_together(const Recipe& recipe, RowRange batch, const Ranks& ranks,
                                 const Execution& execution);
/// On the root, after the last batch.
void dismiss_helpers(const Ranks& ranks);

/// On every other rank, until it is dismissed.
void help_generate(const Recipe& recipe, const Ranks& ranks, const Execution& execution);

}  // namespace shardwise::corpus
