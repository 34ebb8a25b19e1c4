#pragma once

#include <functional>

#include "tools/sweep/mlp/plan.hpp"

namespace shardwise::mlp {

/// Runs `work(0)` to `work(workers - 1)` at once, each on a thread of its own; 0 is on the
/// caller's. Unlike `os::parallel_for`, it starts all or none, so they may wait for each other.
/// `work` must not throw.
void run_together(Index workers, const std::function<void(Index)>& work);

}  // namespace shardwise::mlp
