#pragma once

#include <cstddef>

namespace shardwise::simd {

/// Reverses, in place, each of `count` adjacent words of `width` bytes, at any alignment.
void byte_swap(std::byte* data, std::size_t width, std::size_t count);

}  // namespace shardwise::simd
