#pragma once

#include <cstddef>

namespace shardwise::simd {

struct Transposition {
  std::size_t itemsize = 0;
  std::size_t rows = 0;        ///< Of the output.
  std::size_t columns = 0;     ///< Of the output.
  std::size_t in_stride = 0;   ///< Bytes from one input column to the next.
  std::size_t out_stride = 0;  ///< Bytes from one output row to the next.
};

/// Moves the item at `in + c * in_stride + r * itemsize` to `out + r * out_stride + c * itemsize`,
/// for every row r and column c. Any item size, any alignment.
void transpose(const Transposition& shape, const std::byte* in, std::byte* out);

}  // namespace shardwise::simd
