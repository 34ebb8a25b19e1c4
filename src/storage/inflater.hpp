#pragma once

#include <isa-l/igzip_lib.h>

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

}  // namespace shardwise
