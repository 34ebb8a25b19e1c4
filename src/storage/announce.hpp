#pragma once

#include <span>
#include <vector>

#include "storage/source.hpp"

namespace shardwise {

/// What to ask the kernel for, ahead of these reads of cold data. Near ones are joined, and a long
/// run is left to the kernel's own read-ahead, which fetches it twice as fast.
std::vector<ByteRange> worth_announcing(std::span<const ByteRange> reads);

}  // namespace shardwise
