#pragma once

#include <optional>

#include "storage/source.hpp"

namespace shardwise {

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

}  // namespace shardwise
