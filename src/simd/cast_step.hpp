#pragma once

#include <cstddef>

#include "shardwise/dtype.hpp"

namespace shardwise::simd {

struct Converted {
  /// All the elements, or those before the first float that has no defined result as an integer.
  std::size_t count;
  /// Whether a finite value among those wrapped, or became infinity or NaN. A loop finds that out
  /// as it goes, with no branch, and leaves it to a slower one to say where.
  bool overflowed;
};

/// A loop that converts one real type to another, as `cast_wrapping` does.
using CastStep = Converted (*)(const std::byte* in, std::byte* out, std::size_t count);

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

}  // namespace shardwise::simd
