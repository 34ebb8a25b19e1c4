#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include "array/descr.hpp"
#include "shardwise/array.hpp"
#include "storage/source.hpp"

namespace shardwise {

/// Where an array's elements lie in a source, and in what form: what a header says.
struct Layout {
  StoredType type;
  Shape shape;
  std::uint64_t offset = 0;
  /// In elements, one for each axis. Empty for C order.
  std::vector<std::uint64_t> strides{};
};

struct Stored {
  std::shared_ptr<const Source> source;
  Layout layout;
};

/// How many elements lie from the first to the last of an array that has some.
std::uint64_t extent_of(const Shape& shape, const std::vector<std::uint64_t>& strides);

/// Throws if the source is too short for the layout.
Array stored_array(Stored stored);

}  // namespace shardwise
