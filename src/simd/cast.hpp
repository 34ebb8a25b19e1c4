#pragma once

#include <cstddef>

#include "shardwise/dtype.hpp"

namespace shardwise::simd {

/// False if either type is opaque, or if a complex value would lose its imaginary part.
bool can_cast(Scalar from, Scalar to) noexcept;

/// Whether `cast_checked` can stop at any value of `from`.
bool can_overflow(Scalar from, Scalar to);

/// Converts `count` elements as NumPy's `astype` (or ml_dtypes) does. The buffers may have any
/// alignment, and must not overlap. Returns `count`, or the index of the first float that the
/// integer type `to` cannot hold once truncated.
[[nodiscard]] std::size_t cast(Scalar from, const std::byte* in, Scalar to, std::byte* out,
                               std::size_t count);

/// As `cast`, but it also stops at the first finite value that wraps, or becomes infinity or NaN.
[[nodiscard]] std::size_t cast_checked(Scalar from, const std::byte* in, Scalar to, std::byte* out,
                                       std::size_t count);

/// As `cast`, but a float wraps too, if it fits int32 (int64, when `to` has 64 bits). For the
/// others NumPy warns, and its result depends on the processor.
[[nodiscard]] std::size_t cast_wrapping(Scalar from, const std::byte* in, Scalar to, std::byte* out,
                                        std::size_t count);

}  // namespace shardwise::simd
