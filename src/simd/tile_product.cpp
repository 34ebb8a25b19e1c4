#include "simd/tile_product.hpp"

#include <array>

#include "simd/highway_config.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "simd/tile_product.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace shardwise::simd::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

using Floats = hn::CappedTag<float, tile_grain>;
using Vector = hn::Vec<Floats>;
constexpr std::size_t lanes = hn::MaxLanes(Floats());
constexpr std::size_t floats_per_line = 16;

// 6 x 2 sums, 2 vectors of the right operand and 1 of the left fill 15 of 16 registers. AVX-512
// has 32, and with 3 vectors it covers the usual 48 columns at once.
constexpr std::size_t patch_rows = 6;
constexpr std::size_t patch_vectors = lanes == 16 ? 3 : 2;
constexpr std::size_t steps_per_prefetch = 4;

/// Computes `height` rows by `width` vectors, with every sum in a register throughout. Returns what
/// is left of `upcoming`.
template <std::size_t height, std::size_t width>
HWY_NOINLINE std::span<const float> multiply_patch(const TileProduct& product, std::size_t row,
                                                   std::size_t column,
                                                   std::span<const float> upcoming) {
  const Floats d;
  const std::size_t inner = product.inner;
  const std::size_t columns = product.columns;
  const float* left = product.left + row * inner;
  const float* right = product.right + column;
  std::size_t fetched = 0;

  std::array<Vector, height * width> sums;
  HWY_UNROLL(18)
  for (std::size_t i = 0; i < height * width; ++i) sums[i] = hn::Zero(d);

  for (std::size_t k = 0; k < inner; ++k) {
    if (k % steps_per_prefetch == 0 && fetched + floats_per_line <= upcoming.size()) {
      __builtin_prefetch(upcoming.data() + fetched, 0, 2);
      fetched += floats_per_line;
    }
    std::array<Vector, width> weights;
    HWY_UNROLL(3)
    for (std::size_t j = 0; j < width; ++j) {
      weights[j] = hn::LoadU(d, right + k * columns + j * lanes);
    }
    HWY_UNROLL(6)
    for (std::size_t i = 0; i < height; ++i) {
      const Vector factor = hn::Set(d, left[i * inner + k]);
      HWY_UNROLL(3)
      for (std::size_t j = 0; j < width; ++j) {
        sums[i * width + j] = hn::MulAdd(factor, weights[j], sums[i * width + j]);
      }
    }
  }

  float* const out = product.out + row * columns + column;
  HWY_UNROLL(18)
  for (std::size_t i = 0; i < height * width; ++i) {
    hn::StoreU(sums[i], d, out + i / width * columns + i % width * lanes);
  }
  return upcoming.subspan(fetched);
}

/// A panel of the right operand stays in the first-level cache while the left one streams past it.
template <std::size_t width>
std::span<const float> multiply_panel(const TileProduct& product, std::size_t column,
                                      std::span<const float> upcoming) {
  std::size_t row = 0;
  for (; row + patch_rows <= product.rows; row += patch_rows) {
    upcoming = multiply_patch<patch_rows, width>(product, row, column, upcoming);
  }
  for (; row + 2 <= product.rows; row += 2) {
    upcoming = multiply_patch<2, width>(product, row, column, upcoming);
  }
  return row < product.rows ? multiply_patch<1, width>(product, row, column, upcoming) : upcoming;
}

void multiply(const TileProduct& product, std::span<const float> upcoming) {
  std::size_t column = 0;
  for (; column + patch_vectors * lanes <= product.columns; column += patch_vectors * lanes) {
    upcoming = multiply_panel<patch_vectors>(product, column, upcoming);
  }
  for (; column < product.columns; column += lanes) {
    upcoming = multiply_panel<1>(product, column, upcoming);
  }
}

void add(const float* start, std::span<const float> partials, std::span<float> out) {
  const Floats d;
  for (std::size_t i = 0; i < out.size(); i += lanes) {
    Vector sum = hn::LoadU(d, start + i);
    for (std::size_t at = i; at < partials.size(); at += out.size()) {
      sum = hn::Add(sum, hn::LoadU(d, &partials[at]));
    }
    hn::StoreU(sum, d, &out[i]);
  }
}

void copy_by_lines(RowCopy copy) {
  const Floats d;
  for (std::size_t row = 0; row < copy.rows; ++row) {
    const float* const in = copy.in + row * copy.in_stride;
    float* const out = copy.out + row * copy.out_stride;
    std::size_t i = 0;
    for (; i + floats_per_line <= copy.columns; i += floats_per_line) {
      for (std::size_t j = 0; j < floats_per_line; j += lanes) {
        hn::StoreU(hn::LoadU(d, in + i + j), d, out + i + j);
      }
    }
    for (; i < copy.columns; ++i) out[i] = in[i];
  }
}

}  // namespace
}  // namespace shardwise::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace shardwise::simd {

HWY_EXPORT(multiply);
HWY_EXPORT(add);
HWY_EXPORT(copy_by_lines);

void multiply_tile(const TileProduct& product, std::span<const float> upcoming) {
  HWY_DYNAMIC_DISPATCH(multiply)(product, upcoming);
}

void add_partials(const float* start, std::span<const float> partials, std::span<float> out) {
  HWY_DYNAMIC_DISPATCH(add)(start, partials, out);
}

void copy_rows(const RowCopy& copy) { HWY_DYNAMIC_DISPATCH(copy_by_lines)(copy); }

}  // namespace shardwise::simd
#endif
