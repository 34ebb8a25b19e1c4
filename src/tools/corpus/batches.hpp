#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "shardwise/corpus.hpp"

// Batches for training. Samples are numbered 0, 1, 2, ..., and each is a pure function of the seed
// and its number. So any worker can make any batch, and to resume is to choose the first step.
// Users resume by this order, so it is frozen.

namespace shardwise::corpus {

/// Which samples each rank takes at each step. Every batch is full.
struct Schedule {
  /// Empty for no end.
  std::optional<std::uint64_t> samples;
  std::uint64_t batch_size = 1;
  /// The first step to take.
  std::uint64_t position = 0;

  /// How many steps there are from 0 on.
  [[nodiscard]] std::uint64_t end(std::uint64_t ranks) const;
  /// How many there are from `position` on. Throws if it is past the end, or if no step can be
  /// made.
  [[nodiscard]] std::uint64_t steps_left(std::uint64_t ranks) const;
  /// Of the batch that `rank` takes `index` steps after `position`.
  [[nodiscard]] std::uint64_t first_sample(std::uint64_t index, std::uint64_t rank,
                                           std::uint64_t ranks) const {
    return ((position + index) * ranks + rank) * batch_size;
  }
};

/// Where the windows of a batch come from.
struct Samples {
  std::vector<std::int64_t> rows;
  std::vector<std::int64_t> starts;
  std::vector<float> scale_factors;
};

/// Windows of a stored corpus. An epoch takes one from each row that is long enough, in an order of
/// its own. Thread-safe and fork-safe.
class Windows {
 public:
  Windows(Corpus corpus, std::uint64_t width, std::uint64_t seed);

  [[nodiscard]] std::uint64_t width() const { return width_; }
  [[nodiscard]] std::uint64_t epoch_size() const { return long_rows_.size(); }
  /// Fills `out` with as many windows as it holds, from the sample `first` on.
  [[nodiscard]] Samples read(std::uint64_t first, std::span<float> out,
                             const Execution& execution) const;

 private:
  struct Order {
    std::uint64_t epoch;
    std::vector<std::uint64_t> rows;
  };
  [[nodiscard]] std::shared_ptr<const Order> order_of(std::uint64_t epoch) const;

  Corpus corpus_;
  std::uint64_t width_;
  std::uint64_t seed_;
  std::vector<std::uint64_t> long_rows_;
  mutable std::shared_ptr<const Order> latest_;  ///< Guarded by `fork_safe_mutex<Windows>`.
};

/// Windows of a recipe's rows, without end. Sample k is cut from row k.
class Stream {
 public:
  /// With no `width`, whole rows. A row is normalised before it is cut.
  Stream(Recipe recipe, std::optional<std::uint64_t> width, bool normalises);

  [[nodiscard]] std::uint64_t width() const { return width_; }
  /// As `Windows::read`.
  [[nodiscard]] Samples read(std::uint64_t first, std::span<float> out,
                             const Execution& execution) const;

 private:
  Recipe recipe_;
  std::uint64_t width_;
  bool normalises_;
};

}  // namespace shardwise::corpus
