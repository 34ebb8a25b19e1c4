#pragma once

#include <memory>

#include "storage/source.hpp"

namespace shardwise {

/// The `size` bytes that a raw deflate stream expands to. It streams, and is sequential,
/// but uses any threads that the task reading it has to spare.
std::shared_ptr<const Source> inflate(std::shared_ptr<const Source> compressed, std::uint64_t size);

}  // namespace shardwise
