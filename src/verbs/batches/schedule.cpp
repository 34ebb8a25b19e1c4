#include "verbs/batches/schedule.hpp"

#include <algorithm>

#include "base/arithmetic.hpp"
#include "base/fail.hpp"

namespace shardwise {

std::uint64_t Schedule::count() const {
  // Sample numbers must fit an int64.
  return std::min(samples.value_or(max_size), max_size - std::min(first, max_size));
}

std::uint64_t Schedule::end(std::uint64_t ranks) const {
  if (drop_last) return count() / batch_size / ranks;
  return divide_up(divide_up(count(), batch_size), ranks);
}

std::uint64_t Schedule::steps_left(std::uint64_t rank, std::uint64_t ranks) const {
  const std::uint64_t steps = end(ranks);
  const std::uint64_t per_step = checked_multiply(batch_size, ranks);
  if (steps == 0) {
    fail(
        "One step takes {} samples (batch_size x world_size), but there are only {}. Use smaller "
        "batches or more epochs.",
        per_step, count());
  }
  if (position > steps) fail("position must be at most {}, not {}.", steps, position);
  const bool misses_last = position < steps && batch(steps - 1, rank, ranks).empty();
  return steps - position - (misses_last ? 1 : 0);
}

SampleRange Schedule::batch(std::uint64_t step, std::uint64_t rank, std::uint64_t ranks) const {
  const std::uint64_t per_step = batch_size * ranks;
  const std::uint64_t taken = drop_last ? round_down(count(), per_step) : count();
  const auto taken_before = [&](std::uint64_t next) {
    if (next >= end(ranks)) return taken;
    // A rank that had no last batch would leave the others waiting for it, so a last step with too
    // few samples borrows from the one before.
    return next > 0 && batch_size > 1 ? std::min(next * per_step, taken - ranks) : next * per_step;
  };
  const std::uint64_t before = taken_before(step);
  const std::uint64_t shared = taken_before(step + 1) - before;
  const auto begin_of = [&](std::uint64_t r) {
    return first + before + shared / ranks * r + std::min(r, shared % ranks);
  };
  return {begin_of(rank), begin_of(rank + 1)};
}

}  // namespace shardwise
