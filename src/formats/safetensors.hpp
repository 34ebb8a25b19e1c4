#pragma once

#include <span>
#include <string>
#include <utility>

#include "shardwise/array.hpp"

namespace shardwise {

/// Whether the format has a name for the type.
bool fits_safetensors(const DType& dtype);

/// All of a file that comes before its data: the length, and the JSON padded to 8 bytes. The
/// tensors' bytes must follow at `offsets` from its end, or else in the order given. Throws for a
/// type or a name that the format cannot hold.
std::string make_safetensors_header(std::span<const std::pair<std::string, ArraySpec>> tensors,
                                    std::span<const std::pair<std::string, std::string>> metadata,
                                    std::span<const std::uint64_t> offsets = {});

}  // namespace shardwise
