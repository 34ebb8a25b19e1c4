#pragma once

#include <isa-l/igzip_lib.h>

#include <deque>
#include <memory>
#include <optional>
#include <vector>

#include "base/arithmetic.hpp"
#include "storage/source.hpp"

namespace shardwise {

/// A place in a raw deflate stream, and all that is needed to go on from there. It may be copied.
class Inflater {
 public:
  /// How far back a match may reach.
  static constexpr std::size_t window_bytes = 32 * KiB;

  explicit Inflater(const Source& compressed);
  /// Starts at the block whose header is at `bit`, and which follows the output `window`.
  Inflater(const Source& compressed, std::uint64_t bit, std::span<std::byte> window,
           const Task& task);

  /// Fills `out`, or as much of it as the input before byte `limit` gives. Returns the number of
  /// bytes, or nothing if the stream is not valid.
  std::optional<std::size_t> inflate(std::span<std::byte> out, std::uint64_t limit,
                                     const Task& task);

  /// After `inflate` has run out of input: whether a block ended exactly at `bit`.
  [[nodiscard]] bool between_blocks_at(std::uint64_t bit) const;
  [[nodiscard]] std::uint64_t consumed() const { return consumed_; }

 private:
  const Source* compressed_;
  std::uint64_t consumed_ = 0;
  std::uint64_t input_end_ = 0;
  std::vector<std::byte> input_;  ///< The bytes that come before `input_end_`.
  inflate_state state_;
};

/// The first bit, at or soon after byte `from` of a deflate stream, that looks like the start of a
/// dynamic block. Other data can look the same, so it is only a guess.
std::optional<std::uint64_t> guess_block(const Source& compressed, std::uint64_t from,
                                         const Task& task);

/// A place between two blocks.
struct Boundary {
  std::uint64_t bit = 0;   ///< In the stream.
  std::size_t offset = 0;  ///< In the output.
};

/// Inflates whole blocks from `at` into `out`, which holds 32 KiB of history before `at.offset`,
/// until it reaches either part of `stop`. Ends early before a block that does not fit, is not
/// dynamic, is the last, or is not valid.
Boundary inflate_blocks(const Source& compressed, std::span<std::byte> out, Boundary at,
                        Boundary stop, const Task& task);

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
