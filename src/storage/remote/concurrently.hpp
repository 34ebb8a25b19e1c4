#pragma once

#include <cstddef>

#include "base/os/workers.hpp"

namespace shardwise::remote {

/// `os::parallel_for` for tasks that wait for a network. All callers share one allowance of
/// threads, and so of connections.
void concurrently(std::size_t count, const os::Work& work, const Task& parent);

}  // namespace shardwise::remote
