#pragma once

#include <deque>
#include <memory>

#include "storage/inflater.hpp"

namespace shardwise {

/// Inflates ahead of the reader of one stream, on the threads that its task has to spare.
class InflateAhead {
 public:
  /// The stream expands to `size` bytes.
  InflateAhead(const Source& compressed, std::uint64_t size)
      : compressed_(compressed), size_(size) {}

  /// The next bytes after `position`, at most `most` and valid until the next call. It may move
  /// `inflater` past them. If there are none, `inflater` is at `position` and is the one to ask.
  std::span<const std::byte> next(Inflater& inflater, std::uint64_t position, std::size_t most,
                                  const Task& task);

 private:
  /// These return false if it is not worth trying again at once.
  bool advance(Inflater& inflater, std::uint64_t position, const Task& task);
  bool reach_block(Inflater& inflater, const Task& task);
  bool run_round(Inflater& inflater, std::size_t count, std::uint64_t lane_input, const Task& task);

  const Source& compressed_;
  std::uint64_t size_;
  /// Held only from round to round, while the inflater rests at the block at `bit_`.
  std::shared_ptr<std::byte> buffer_;
  std::uint64_t bit_ = 0;
  std::span<std::byte> window_;  ///< The output just before that block.
  std::deque<std::span<const std::byte>> ready_;
  std::uint64_t next_round_ = MiB;  ///< Those who read less than this never pay for a round.
  std::uint64_t pause_ = 0;
  bool proved_ = false;  ///< Whether the last round kept more than its first lane.
  double ratio_ = 0;     ///< Of input to output, lately. It was last measured at the place below.
  std::uint64_t last_position_ = 0;
  std::uint64_t last_consumed_ = 0;
};

}  // namespace shardwise
