#pragma once

#include <cstddef>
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

/// `size[i]` positions from `first[i]` on, along each axis `i`. They must lie within the array.
Array box(const Array& array, const Shape& first, const Shape& size);

/// Axis `i` of the result is the array's `axes[i]`. Each must be named once.
Array transpose(const Array& array, const std::vector<std::size_t>& axes);

/// The same elements in C order.
Array reshape(const Array& array, Shape shape);

/// There is at least one part, and they must agree in their type and in every other axis.
Array concatenate(std::vector<Array> parts, std::size_t axis = 0);

/// Joins parts of one type and shape along a new axis, which is `axis` in the result.
Array stack(std::vector<Array> parts, std::size_t axis = 0);

/// What a cast does with a finite value that would wrap, or become infinity or NaN.
enum class Overflow : std::uint8_t { refuse, allow };

/// Converts as NumPy's `astype` does. Two conversions that NumPy only warns about are errors: a
/// complex type to a real one, and (when it is read) a float that the integer type cannot hold.
Array cast(const Array& array, const DType& dtype, Overflow overflow = Overflow::refuse);

}  // namespace shardwise
