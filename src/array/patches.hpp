#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "array/descr.hpp"

namespace shardwise {

/// Applies the patches to each of `count` elements, in place.
void apply_patches(std::span<const Patch> patches, std::byte* data, std::uint64_t count,
                   std::uint64_t itemsize);

}  // namespace shardwise
