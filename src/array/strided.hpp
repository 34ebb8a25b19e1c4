#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <string_view>
#include <vector>

#include "array/array_impl.hpp"

namespace shardwise {

/// The one view that rearranges elements. Its element (i, j, ...) is the base's at position
/// `offset + i * strides[0] + j * strides[1] + ...` in C order, which must exist. Strides may be
/// zero or negative. Slices, boxes and transpositions of such a view collapse into one.
Array strided(const Array& base, std::uint64_t offset, Shape shape,
              std::vector<std::int64_t> strides);

/// These positions of each axis, which must exist.
Array at_positions(const Array& array, std::span<const Positions> axes);

/// Memory laid out as NumPy describes it: `data` is the first element, `strides` are in bytes, and
/// `type` is what `DType::parse` takes, with its byte order honoured.
Array strided_view(const void* data, std::string_view type, Shape shape,
                   const std::vector<std::int64_t>& strides, std::shared_ptr<const void> owner);

}  // namespace shardwise
