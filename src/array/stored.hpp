#pragma once

#include <cstdint>
#include <memory>

#include "array/descr.hpp"
#include "shardwise/array.hpp"
#include "storage/source.hpp"

namespace shardwise {

/// Where an array's elements lie in a source, and in what form: what a header says.
struct Layout {
  StoredType type;
  Shape shape;
  std::uint64_t offset = 0;
  bool fortran_order = false;
};

struct Stored {
  std::shared_ptr<const Source> source;
  Layout layout;
};

/// Throws if the source is too short for the layout.
Array stored_array(Stored stored);

}  // namespace shardwise
