#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <vector>

#include "shardwise/array_set.hpp"
#include "shardwise/execution.hpp"
#include "shardwise/load.hpp"

// Batches for training. docs/batches.md defines their order, which is frozen.

namespace shardwise {

class Spares;

struct BatchOptions {
  /// Samples in a batch, on each rank.
  std::uint64_t batch_size = 1;
  /// A sample is this many consecutive rows, along a new axis. Empty for one row.
  std::optional<std::uint64_t> window{};
  /// Rows from one window's start to the next. Empty for `window`.
  std::optional<std::uint64_t> stride{};
  /// Relative, one for each source. One source needs none.
  std::vector<double> weights{};
  /// How many samples each source has given already, as `Batches::drawn` says. Empty for none.
  std::vector<std::uint64_t> start{};

  std::uint64_t seed = 0;
  bool shuffle = true;
  /// Empty for no end. Epoch k ends just before any source would begin pass k + 1.
  std::optional<std::uint64_t> epochs = 1;
  /// If false, the samples that are too few for a last full step are divided among the ranks.
  bool drop_last = true;
  /// How many epochs to skip. Steps count from there.
  std::uint64_t first_epoch = 0;
  /// How many steps to skip.
  std::uint64_t position = 0;
  std::uint64_t rank = 0;
  std::uint64_t world_size = 1;
};

/// One rank's batches. Any of them is found directly, with no index. Like an `Array`, this is
/// immutable, cheap to copy, and safe to use from any thread and after a fork.
class Batches {
 public:
  /// A source is an array, or a set of arrays with equally many rows. The sources of a mixture must
  /// agree in their names, types and samples' shapes.
  Batches(const std::vector<ArraySet>& sources, const BatchOptions& options);

  /// How many there are from `position` on.
  [[nodiscard]] std::uint64_t size() const noexcept;
  /// The batch `index` steps after `position`, not yet read: an array for each name of the first
  /// source, in that order.
  [[nodiscard]] std::vector<Array> at(std::uint64_t index) const;
  /// How many samples each source has given to all ranks before `step`, with `start`.
  [[nodiscard]] std::vector<std::uint64_t> drawn(std::uint64_t step) const;
  /// A checksum is tested once one process has read all of its shard, which ranks and dropped
  /// samples prevent. So if this batch ends a pass over a source, or is the last and ends most of a
  /// pass, this tests the rank's share of that source's shards, unless that is over `most_bytes`.
  void verify(std::uint64_t index, std::uint64_t most_bytes, const Execution& execution = {}) const;

 private:
  struct State;
  std::shared_ptr<const State> state_;
};

/// Loads batches, and on a thread of its own those that will be wanted next. One thread at a time
/// may `read`. A forked child may go on using it.
class BatchReader {
 public:
  explicit BatchReader(Batches batches);
  BatchReader(const BatchReader&) = delete;
  BatchReader& operator=(const BatchReader&) = delete;
  ~BatchReader() { stop(); }

  /// Loads `batches.at(index)`, and with `ahead` starts on those after it. An error comes only from
  /// the batch that has it. It calls `Batches::verify`, except that a first read stays quick.
  std::vector<LoadedArray> read(std::uint64_t index, bool ahead = true,
                                const Execution& execution = {});
  /// Ends the thread and drops what it has read, until the next `read`. Any thread may call it.
  void stop() noexcept;

 private:
  class Run;

  Batches batches_;
  std::shared_ptr<Spares> spares_;
  bool has_read_ = false;
  std::shared_ptr<Run> run_;  ///< Guarded by `fork_safe_mutex<BatchReader>`.
};

}  // namespace shardwise
