#pragma once

#include <cstddef>

#include "shardwise/dtype.hpp"

namespace shardwise::kernels {

/// A loop that converts one real type to another, with the contract of `cast`.
using CastStep = std::size_t (*)(const std::byte* in, std::byte* out, std::size_t count);

/// The SIMD loop for this CPU, or null. There is one between float32 and each float of at most 64
/// bits, one from float64 to each smaller float, and one for some other common pairs.
CastStep vector_step(Scalar from, Scalar to);

/// The plain loop between two types that C++ has (bool, integers, float, double and long double),
/// or null for any other pair.
CastStep native_step(Scalar from, Scalar to);

/// Converts a 64-bit integer or a long double to float64, setting the last bit of any inexact
/// result. Rounding that again, to a much smaller float, is the same as rounding only once. Null
/// for the other types.
CastStep round_to_odd_step(Scalar from);

}  // namespace shardwise::kernels
