#pragma once

#include "shardwise/array.hpp"

namespace shardwise {

/// For a view of which every read may cost a pass over a stream, as a transposed compressed member
/// does. A small read brings an eighth of the view into memory, for the reads that follow it. So
/// going through it from front to back takes a few passes, and not one for each tile.
Array in_few_passes(const Array& array);

}  // namespace shardwise
