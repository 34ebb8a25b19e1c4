#pragma once

#include <cstddef>
#include <span>

// What one tile does in a tiled matrix product. Buffers need only a float's alignment.

namespace shardwise::simd {

/// Widths and inner extents are multiples of this, so that no vector is ever part full.
inline constexpr std::size_t tile_grain = 16;

/// out = left * right. All are dense and row-major.
struct TileProduct {
  std::size_t rows = 0, inner = 0, columns = 0;
  const float* left = nullptr;
  const float* right = nullptr;
  float* out = nullptr;
};

/// Each element is summed in the order of the inner axis. `upcoming` is memory that the caller
/// needs next: it is drawn into the cache meanwhile, since the product leaves the bus idle.
void multiply_tile(const TileProduct& product, std::span<const float> upcoming = {});

/// out = ((start + p0) + p1) + ..., where `partials` holds p0, p1, ..., each as long as `out`.
/// That length is a multiple of the grain.
void add_partials(const float* start, std::span<const float> partials, std::span<float> out);

/// Strides are in elements, and any width will do.
struct RowCopy {
  std::size_t rows = 0, columns = 0;
  const float* in = nullptr;
  std::size_t in_stride = 0;
  float* out = nullptr;
  std::size_t out_stride = 0;
};

/// For copies of a few kilobytes, memcpy turns to string instructions, which some CPUs run slowly.
void copy_rows(const RowCopy& copy);

}  // namespace shardwise::simd
