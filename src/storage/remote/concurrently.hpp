#pragma once

#include <cstddef>
#include <functional>

namespace shardwise::remote {

/// `os::parallel_for` for tasks that wait for a network, from within a task of another such loop,
/// which can still stop them. All callers share one allowance of threads, and so of connections.
void concurrently(std::size_t count, const std::function<void(std::size_t)>& task);

}  // namespace shardwise::remote
