#pragma once

#include <cstdint>
#include <memory>
#include <string_view>
#include <vector>

#include "shardwise/array.hpp"

namespace shardwise {

/// Memory laid out as NumPy describes it: `data` is the first element, `strides` are in bytes and
/// may be zero or negative, and `type` is what `DType::parse` takes, with its byte order honoured.
Array strided_view(const void* data, std::string_view type, Shape shape,
                   const std::vector<std::int64_t>& strides, std::shared_ptr<const void> owner);

}  // namespace shardwise
