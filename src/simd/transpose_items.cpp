#include "simd/transpose_items.hpp"

#include <algorithm>
#include <cstring>

namespace shardwise::simd {
namespace {

template <std::size_t size>
struct MoveExactly {
  void operator()(const std::byte* from, std::byte* to, std::size_t /*itemsize*/) const {
    std::memcpy(to, from, size);
  }
};

/// Two overlapping moves cover any size from `piece` to twice that, with no call to memcpy.
template <std::size_t piece>
struct MoveBothEnds {
  void operator()(const std::byte* from, std::byte* to, std::size_t itemsize) const {
    std::memcpy(to, from, piece);
    std::memcpy(to + itemsize - piece, from + itemsize - piece, piece);
  }
};

struct MoveAnySize {
  void operator()(const std::byte* from, std::byte* to, std::size_t itemsize) const {
    std::memcpy(to, from, itemsize);
  }
};

/// `shape` is a copy so that the compiler need not read it again after every byte written.
template <class Move>
void move_items(const Transposition shape, const std::byte* in, std::byte* out, Move move) {
  // The input lines of one tile's row serve its next rows too, and few enough are in use at once
  // to stay in the L1 cache.
  constexpr std::size_t tile = 128;
  constexpr std::size_t short_row = 4;
  const auto move_item = [&](std::size_t r, std::size_t c) {
    move(in + c * shape.in_stride + r * shape.itemsize,
         out + r * shape.out_stride + c * shape.itemsize, shape.itemsize);
  };

  for (std::size_t top = 0; top < shape.rows; top += tile) {
    const std::size_t bottom = std::min(top + tile, shape.rows);
    for (std::size_t left = 0; left < shape.columns; left += tile) {
      const std::size_t right = std::min(left + tile, shape.columns);
      if (right - left <= short_row) {
        for (std::size_t c = left; c < right; ++c) {
          for (std::size_t r = top; r < bottom; ++r) move_item(r, c);
        }
      } else {
        for (std::size_t r = top; r < bottom; ++r) {
          for (std::size_t c = left; c < right; ++c) move_item(r, c);
        }
      }
    }
  }
}

}  // namespace

void transpose_items(const Transposition& shape, const std::byte* in, std::byte* out) {
  const std::size_t size = shape.itemsize;
  if (size == 0) return;
  if (size == 1) return move_items(shape, in, out, MoveExactly<1>());
  if (size == 2) return move_items(shape, in, out, MoveExactly<2>());
  if (size == 4) return move_items(shape, in, out, MoveExactly<4>());
  if (size == 8) return move_items(shape, in, out, MoveExactly<8>());
  if (size == 16) return move_items(shape, in, out, MoveExactly<16>());
  if (size < 4) return move_items(shape, in, out, MoveBothEnds<2>());
  if (size < 8) return move_items(shape, in, out, MoveBothEnds<4>());
  if (size < 16) return move_items(shape, in, out, MoveBothEnds<8>());
  if (size <= 32) return move_items(shape, in, out, MoveBothEnds<16>());
  if (size <= 64) return move_items(shape, in, out, MoveBothEnds<32>());
  move_items(shape, in, out, MoveAnySize());
}

}  // namespace shardwise::simd
