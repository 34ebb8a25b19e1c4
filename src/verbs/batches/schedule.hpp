#pragma once

#include <cstdint>
#include <optional>

#include "shardwise/array.hpp"

// Samples are numbered 0, 1, 2, ..., and each is a pure function of the seed and its number. So any
// worker can make any batch, and to resume is to choose the first step.

namespace shardwise {

using SampleRange = Range<struct SampleTag>;

/// Which samples each rank takes at each step.
struct Schedule {
  /// How many there are from `first` on. Empty for no end.
  std::optional<std::uint64_t> samples;
  std::uint64_t batch_size = 1;
  /// The first step to take.
  std::uint64_t position = 0;
  /// The sample with which step 0 begins.
  std::uint64_t first = 0;
  /// If false, one more step divides the last samples evenly. A rank misses that step only if no
  /// division could give it a sample in every step.
  bool drop_last = true;

  /// How many steps there are from 0 on.
  [[nodiscard]] std::uint64_t end(std::uint64_t ranks) const;
  /// How many batches `rank` has from `position` on. Throws if that is past the end, or if no step
  /// can be made.
  [[nodiscard]] std::uint64_t steps_left(std::uint64_t rank, std::uint64_t ranks) const;
  /// What `rank` takes at `step`. At `end` it is empty, and begins after the last that was taken.
  [[nodiscard]] SampleRange batch(std::uint64_t step, std::uint64_t rank,
                                  std::uint64_t ranks) const;

 private:
  [[nodiscard]] std::uint64_t count() const;
};

}  // namespace shardwise
