#pragma once

#include <chrono>
#include <cstdint>
#include <string_view>

#include "shardwise/execution.hpp"

namespace shardwise::corpus {

/// Work on many rows in batches of bounded size, which grow until one takes about a second.
class Batches {
 public:
  /// Progress is reported for the whole of `rows`. A batch is for `ranks` processes like this one.
  Batches(std::string_view stage, std::uint64_t rows, std::uint64_t length,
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

}  // namespace shardwise::corpus
