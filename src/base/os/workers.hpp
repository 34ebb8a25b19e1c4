#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>

#include "shardwise/execution.hpp"

namespace shardwise::os {

unsigned thread_count(const Execution& execution);

/// Runs `task(0)` to `task(count - 1)`, in runs of neighbours, on threads that live only for this
/// call (so a fork leaves nothing broken). The calling thread is one of them. Returns or throws
/// only once all have stopped; of several errors, that of the lowest task is thrown.
void parallel_for(std::size_t count, const Execution& execution, const Progress& stage,
                  const std::function<void(std::size_t)>& task);

/// The same for many small items, handed out in batches, each counted as progress.
void for_each_file(std::size_t count, const Execution& execution, std::string_view stage,
                   const std::function<void(std::size_t)>& item);

/// From a task: how many threads it may keep busy, its own included. That is more than 1 only if
/// there are too few tasks to use all that were allowed. Outside a task it is 1.
unsigned threads_for_task();

/// From a task: records `done` more units of progress, and throws if the task should stop. Code
/// that runs for long calls it now and then. Outside a task it does nothing.
void checkpoint(std::uint64_t done = 0);

}  // namespace shardwise::os
