#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include "shardwise/array.hpp"

// Arrays made from memory or from other arrays. Nothing is read or copied until a verb asks.

namespace shardwise {

/// Memory in C order. It must outlive the array; `owner`, if given, is kept alive for that.
Array view(const void* data, ArraySpec spec, std::shared_ptr<const void> owner = {});

/// The rows must lie within the array.
Array slice(const Array& array, RowRange rows);

/// The given rows in the given order, repeats allowed.
Array take(const Array& array, std::vector<std::uint64_t> rows);

/// What a cast does with a finite value that would wrap, or become infinity or NaN.
enum class Overflow : std::uint8_t { refuse, allow };

/// Converts as NumPy's `astype` does. Two conversions that NumPy only warns about are errors: a
/// complex type to a real one, and (when it is read) a float that the integer type cannot hold.
Array cast(const Array& array, const DType& dtype, Overflow overflow = Overflow::refuse);

}  // namespace shardwise
