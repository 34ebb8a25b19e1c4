#pragma once

#include <memory>

#include "core/source.hpp"

namespace shardwise {

/// The `size` bytes that a raw deflate stream expands to. It streams, and is sequential.
std::shared_ptr<const Source> inflate(std::shared_ptr<const Source> compressed, std::uint64_t size);

}  // namespace shardwise
