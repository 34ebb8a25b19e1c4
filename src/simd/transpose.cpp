// Transposes in squares of one 128-bit vector a side. Wider vectors would only wait for memory.
//
// The squares of a tile are gathered in a small buffer, whose rows are then copied out. So every
// cache line on either side is used whole and at once, and it does not matter that a power-of-two
// stride sends all the lines of a tile to the same cache set.

#include "simd/transpose.hpp"

#include <algorithm>
#include <array>
#include <cstdint>
#include <cstring>
#include <utility>

#include "simd/highway_config.hpp"
#include "simd/transpose_items.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "simd/transpose.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "simd/vector_io-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace shardwise::simd::HWY_NAMESPACE {
namespace {

#if HWY_TARGET == HWY_SCALAR || HWY_TARGET == HWY_EMU128

void transpose_any(const Transposition& shape, const std::byte* in, std::byte* out) {
  transpose_items(shape, in, out);
}

#else

constexpr std::size_t vector_bytes = 16;
constexpr std::size_t line_bytes = 64;
constexpr std::size_t tile_bytes = 16384;

template <class T>
constexpr std::size_t side = vector_bytes / sizeof(T);

/// Transposes the part of `shape` from row `top` and column `left` on, an item at a time.
void transpose_rest(Transposition shape, std::size_t top, std::size_t left, const std::byte* in,
                    std::byte* out) {
  if (top == shape.rows || left == shape.columns) return;
  shape.rows -= top;
  shape.columns -= left;
  transpose_items(shape, in + left * shape.in_stride + top * shape.itemsize,
                  out + top * shape.out_stride + left * shape.itemsize);
}

template <std::size_t i, class D, class Square>
HWY_INLINE hn::Vec<D> riffled(D d, const Square& square) {
  constexpr std::size_t half = side<hn::TFromD<D> > / 2;
  if constexpr (i % 2 == 0) {
    return hn::InterleaveLower(d, square[i / 2], square[i / 2 + half]);
  } else {
    return hn::InterleaveUpper(d, square[i / 2], square[i / 2 + half]);
  }
}

/// A riffle shuffle rotates each item's index by one bit, so log2(side) of them exchange its row
/// bits with its column bits.
template <std::size_t remaining, class D, class Square, std::size_t... i>
HWY_INLINE Square riffle(D d, const Square& square, std::index_sequence<i...> indices) {
  if constexpr (remaining == 1) {
    return square;
  } else {
    return riffle<remaining / 2>(d, Square{riffled<i>(d, square)...}, indices);
  }
}

/// Asks for the output lines of a tile, a few at a time, while the tile is being filled. They
/// then arrive from memory during the shuffles, and not after them.
class Prefetcher {
 public:
  Prefetcher(const std::byte* corner, std::size_t stride, std::size_t rows, std::size_t row_bytes)
      : corner_(corner), stride_(stride), end_(rows * stride), row_bytes_(row_bytes) {}

  HWY_INLINE void next_line() {
    if (row_ == end_) return;
    __builtin_prefetch(corner_ + row_ + offset_, 1);
    offset_ += line_bytes;
    if (offset_ >= row_bytes_) {
      offset_ = 0;
      row_ += stride_;
    }
  }

 private:
  const std::byte* corner_;
  std::size_t stride_;
  std::size_t end_;
  std::size_t row_bytes_;
  std::size_t row_ = 0;
  std::size_t offset_ = 0;
};

/// Transposes `side` columns, of which those after `last_column` repeat it, into rows `pitch` bytes
/// apart. Rows are written in order, so each may spill into the next.
template <class T, std::size_t... i>
HWY_INLINE void transpose_strip(const std::byte* in, std::size_t in_stride, std::size_t last_column,
                                std::size_t rows, std::byte* out, std::size_t pitch,
                                Prefetcher& prefetcher, std::index_sequence<i...> indices) {
  const hn::Full128<T> d;
  using Square = std::array<hn::Vec<decltype(d)>, side<T> >;
  for (std::size_t next = 0; next < rows; next += side<T>) {
    const std::size_t r = std::min(next, rows - side<T>);
    const std::byte* from = in + r * sizeof(T);
    const Square columns = {load_vector(d, from + std::min(i, last_column) * in_stride)...};
    const Square square = riffle<side<T> >(d, columns, indices);
    (store_vector(square[i], d, out + (r + i) * pitch), ...);
    for (std::size_t done = 0; done < sizeof(Square); done += line_bytes) prefetcher.next_line();
  }
}

/// Fills `tile` with dense rows. There must be at least `side` of them. At an edge the last square
/// overlaps the one before.
template <class T>
void fill_tile(const std::byte* in, std::size_t in_stride, std::size_t rows, std::size_t columns,
               std::byte* tile, Prefetcher prefetcher) {
  const std::size_t pitch = columns * sizeof(T);
  constexpr auto indices = std::make_index_sequence<side<T> >();
  if (columns < side<T>) {
    transpose_strip<T>(in, in_stride, columns - 1, rows, tile, pitch, prefetcher, indices);
    return;
  }
  for (std::size_t next = 0; next < columns; next += side<T>) {
    const std::size_t c = std::min(next, columns - side<T>);
    transpose_strip<T>(in + c * in_stride, in_stride, side<T> - 1, rows, tile + c * sizeof(T),
                       pitch, prefetcher, indices);
  }
}

/// With fewer than `side` rows, this reads a whole vector from each column all the same.
template <class T>
void transpose_tiles(const Transposition shape, const std::byte* in, std::byte* out) {
  constexpr std::size_t line_items = line_bytes / sizeof(T);
  const std::size_t tile_columns = std::min(shape.columns, tile_bytes / line_bytes);
  const std::size_t tile_rows = tile_bytes / line_bytes / tile_columns * line_items;
  const std::size_t rows_read = std::max(shape.rows, side<T>);
  alignas(line_bytes) std::array<std::byte, tile_bytes + vector_bytes> tile;

  for (std::size_t next = 0; next < shape.rows; next += tile_rows) {
    const std::size_t top = std::min(next, rows_read - side<T>);
    const std::size_t rows = std::min(tile_rows, shape.rows - top);
    for (std::size_t left = 0; left < shape.columns; left += tile_columns) {
      const std::size_t columns = std::min(tile_columns, shape.columns - left);
      const std::size_t pitch = columns * sizeof(T);
      // Rows that touch in the output are copied as one.
      const std::size_t runs = pitch == shape.out_stride ? 1 : rows;
      const std::size_t run_bytes = pitch == shape.out_stride ? rows * pitch : pitch;
      std::byte* corner = out + top * shape.out_stride + left * sizeof(T);

      fill_tile<T>(in + left * shape.in_stride + top * sizeof(T), shape.in_stride,
                   std::max(rows, side<T>), columns, tile.data(),
                   Prefetcher(corner, shape.out_stride, runs, run_bytes));
      for (std::size_t r = 0; r < runs; ++r) {
        std::memcpy(corner + r * shape.out_stride, tile.data() + r * pitch, run_bytes);
      }
    }
  }
}

/// For 2 to 4 columns and a dense output.
template <class T, std::size_t columns>
void interleave(const Transposition shape, const std::byte* in, std::byte* out) {
  const hn::Full128<T> d;
  std::size_t r = 0;
  for (; r + side<T> <= shape.rows; r += side<T>) {
    const std::byte* from = in + r * sizeof(T);
    const auto first = load_vector(d, from);
    const auto second = load_vector(d, from + shape.in_stride);
    const auto last = load_vector(d, from + (columns - 1) * shape.in_stride);
    // Highway wants aligned lanes. The compiler keeps this array in registers.
    std::array<T, columns * side<T> > mixed;
    if constexpr (columns == 2) {
      hn::StoreInterleaved2(first, last, d, mixed.data());
    } else if constexpr (columns == 3) {
      hn::StoreInterleaved3(first, second, last, d, mixed.data());
    } else {
      const auto third = load_vector(d, from + 2 * shape.in_stride);
      hn::StoreInterleaved4(first, second, third, last, d, mixed.data());
    }
    for (std::size_t i = 0; i < columns; ++i) {
      store_vector(hn::LoadU(d, &mixed[i * side<T>]), d,
                   out + r * shape.out_stride + i * vector_bytes);
    }
  }
  transpose_rest(shape, r, 0, in, out);
}

/// For 2 to 4 rows and a dense input.
template <class T, std::size_t rows>
void deinterleave(const Transposition shape, const std::byte* in, std::byte* out) {
  const hn::Full128<T> d;
  std::size_t c = 0;
  for (; c + side<T> <= shape.columns; c += side<T>) {
    std::array<T, rows * side<T> > mixed;
    for (std::size_t i = 0; i < rows; ++i) {
      hn::StoreU(load_vector(d, in + c * shape.in_stride + i * vector_bytes), d,
                 &mixed[i * side<T>]);
    }
    std::array<hn::Vec<decltype(d)>, rows> row = {};
    if constexpr (rows == 2) {
      hn::LoadInterleaved2(d, mixed.data(), row[0], row[1]);
    } else if constexpr (rows == 3) {
      hn::LoadInterleaved3(d, mixed.data(), row[0], row[1], row[2]);
    } else {
      hn::LoadInterleaved4(d, mixed.data(), row[0], row[1], row[2], row[3]);
    }
    for (std::size_t r = 0; r < rows; ++r) {
      store_vector(row[r], d, out + r * shape.out_stride + c * sizeof(T));
    }
  }
  transpose_rest(shape, 0, c, in, out);
}

template <class T>
void transpose_words(const Transposition& shape, const std::byte* in, std::byte* out) {
  const bool dense_in = shape.in_stride == shape.rows * sizeof(T);
  const bool dense_out = shape.out_stride == shape.columns * sizeof(T);
  if (dense_out && shape.columns == 2) return interleave<T, 2>(shape, in, out);
  if (dense_out && shape.columns == 3) return interleave<T, 3>(shape, in, out);
  if (dense_out && shape.columns == 4) return interleave<T, 4>(shape, in, out);
  if (dense_in && shape.rows == 2) return deinterleave<T, 2>(shape, in, out);
  if (dense_in && shape.rows == 3) return deinterleave<T, 3>(shape, in, out);
  if (dense_in && shape.rows == 4) return deinterleave<T, 4>(shape, in, out);

  // Copying such short pieces out of a tile would cost more than moving their items.
  const bool scattered = shape.rows == 1 || (!dense_out && shape.columns <= 4);
  if (scattered) return transpose_items(shape, in, out);
  if (shape.rows >= side<T>) return transpose_tiles<T>(shape, in, out);

  // A vector reaches past so short a column. That is harmless only while `side` more follow it.
  Transposition head = shape;
  head.columns = shape.in_stride < sizeof(T) ? 0 : shape.columns - std::min(shape.columns, side<T>);
  if (head.columns != 0) transpose_tiles<T>(head, in, out);
  transpose_rest(shape, 0, head.columns, in, out);
}

void transpose_any(const Transposition& shape, const std::byte* in, std::byte* out) {
  switch (shape.itemsize) {
    case 1:
      return transpose_words<std::uint8_t>(shape, in, out);
    case 2:
      return transpose_words<std::uint16_t>(shape, in, out);
    case 4:
      return transpose_words<std::uint32_t>(shape, in, out);
    case 8:
      return transpose_words<std::uint64_t>(shape, in, out);
    default:
      return transpose_items(shape, in, out);
  }
}

#endif

}  // namespace
}  // namespace shardwise::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace shardwise::simd {

HWY_EXPORT(transpose_any);

void transpose(const Transposition& shape, const std::byte* in, std::byte* out) {
  const std::size_t size = shape.rows * shape.columns * shape.itemsize;
  if (size == 0) return;
  if ((shape.rows == 1 && shape.in_stride == shape.itemsize) ||
      (shape.columns == 1 && shape.out_stride == shape.itemsize)) {
    std::memcpy(out, in, size);
    return;
  }
  HWY_DYNAMIC_DISPATCH(transpose_any)(shape, in, out);
}

}  // namespace shardwise::simd
#endif
