#pragma once

#include <cstddef>

#include "shardwise/dtype.hpp"

namespace shardwise::kernels {

/// False if either type is opaque, or if a complex value would lose its imaginary part.
bool can_cast(Scalar from, Scalar to) noexcept;

/// Converts `count` elements as NumPy's `astype` (or ml_dtypes) does. The buffers may have any
/// alignment, and must not overlap. Returns `count`, or the index of the first float that the
/// integer type `to` cannot hold once truncated, for which NumPy has no defined result.
[[nodiscard]] std::size_t cast(Scalar from, const std::byte* in, Scalar to, std::byte* out,
                               std::size_t count);

}  // namespace shardwise::kernels
