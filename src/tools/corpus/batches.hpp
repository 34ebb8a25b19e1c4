#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "shardwise/corpus.hpp"

// The corpus's samples for training, which a `Schedule` deals out. Each is a pure function of the
// seed and its number. Users resume by this order, so it is frozen.

namespace shardwise::corpus {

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
