#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <span>
#include <vector>

#include "array/array_impl.hpp"

namespace shardwise {

/// Strides are in bytes.
struct Axis {
  std::uint64_t length;
  std::int64_t in_stride;
  std::int64_t out_stride = 0;

  [[nodiscard]] std::uint64_t step() const {
    return static_cast<std::uint64_t>(in_stride < 0 ? -in_stride : in_stride);
  }
};

using InputBytes = Range<struct InputByteTag>;

/// Elements to copy: the first is at the position `in`, in bytes, and goes to `out`.
struct Box {
  std::vector<Axis> axes;
  std::int64_t in = 0;
  std::byte* out = nullptr;

  /// The bytes of the input from its lowest element to the end of its highest.
  [[nodiscard]] InputBytes extent(std::size_t itemsize) const;
};

/// Cuts a piece of `whole`, whose elements count in C order, into at most two boxes for each axis.
void for_each_box(const Box& whole, const Piece& piece, std::size_t itemsize,
                  const std::function<void(const Box&)>& visit);

/// From memory that begins at `input`.
void copy_box(const Box& box, const std::byte* input, std::size_t itemsize);

/// The most of `input` that `read_box` reads for a box that spans `range`.
ElementRange with_margins(ElementRange range, const Array::Impl& input, const Access& access);

/// From an array with this `access`, through blocks that stay in the cache.
void read_box(Box box, const Array::Impl& input, const Access& access, const Task& task);

}  // namespace shardwise
