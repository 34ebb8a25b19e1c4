#pragma once

#include <cstddef>
#include <span>

namespace shardwise {

/// Bytes of a mapped file, and where they go.
struct MappedCopy {
  const std::byte* in;
  std::span<std::byte> out;
};

/// Makes scattered copies wait together and not one after another: for memory, and for storage if
/// their pages turn out not to be cached.
void copy_mapped(std::span<const MappedCopy> copies);

}  // namespace shardwise
