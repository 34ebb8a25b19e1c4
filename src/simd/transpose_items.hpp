#pragma once

#include <cstddef>

#include "simd/transpose.hpp"

namespace shardwise::simd {

/// `transpose`, one item at a time: for the sizes and shapes that vectors do not help with.
void transpose_items(const Transposition& shape, const std::byte* in, std::byte* out);

}  // namespace shardwise::simd
