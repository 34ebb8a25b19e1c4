#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "shardwise/array.hpp"
#include "storage/buffered.hpp"
#include "storage/source.hpp"

// A folder from `torch.distributed.checkpoint`. Its `.metadata` is a pickle that says which box of
// which tensor lies in each range of the other files, and each range is a whole `torch.save` zip.

namespace shardwise::torch {

inline constexpr std::string_view checkpoint_metadata = ".metadata";
inline constexpr std::string_view checkpoint_extension = ".distcp";

struct Chunk {
  /// Where the box begins in its tensor.
  Shape corner;
  Shape shape;
  /// A position in `Checkpoint::files`.
  std::size_t file = 0;
  ByteRange bytes{};
};

struct CheckpointEntry {
  std::string name;
  /// Empty for a value that is no tensor, which is one chunk with no axes.
  std::optional<ArraySpec> spec{};
  /// Those that are not empty.
  std::vector<Chunk> chunks{};
};

struct Checkpoint {
  /// Relative to the folder, and within it.
  std::vector<std::string> files;
  std::vector<CheckpointEntry> entries;
};

/// From the bytes of `.metadata`.
Checkpoint parse_checkpoint(std::string bytes);

/// A tensor with elements, from its chunks, which `open` makes arrays. Throws if they leave a hole
/// or overlap.
Array join_chunks(const CheckpointEntry& tensor, const std::function<Array(const Chunk&)>& open);

/// A chunk of `file`, whose own header is not read until its elements are wanted.
Array open_chunk(const std::shared_ptr<const Source>& file, const CheckpointEntry& tensor,
                 const Chunk& chunk, bool verify);

/// The ranges of a file that opening this zip within it is likely to read.
std::vector<ByteRange> ends_of_zip(ByteRange zip);

}  // namespace shardwise::torch
