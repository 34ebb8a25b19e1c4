#pragma once

#include <span>

#include "array/array_impl.hpp"

namespace shardwise {

/// Reads pieces that may come in any order and overlap. One that stands alone is read straight into
/// place; close or repeated ones share a read. `access` is the array's. The pieces end up sorted.
void read_scattered(const Array::Impl& array, const Access& access, std::span<Piece> pieces,
                    const Task& task);

}  // namespace shardwise
