#pragma once

#include <cstddef>
#include <functional>

#include "base/task.hpp"
#include "shardwise/execution.hpp"

namespace shardwise::os {

unsigned thread_count(const Execution& execution);

using Work = std::function<void(std::size_t, const Task&)>;

/// Runs `work` on 0 to `count - 1`, in runs of neighbours, on threads that live only for this call
/// (so a fork leaves nothing broken). The calling thread is one of them. Returns or throws only
/// once all have stopped; of several errors, that of the lowest task is thrown. If the call is part
/// of a `parent` task, it stops when that does.
void parallel_for(std::size_t count, const Execution& execution, const Progress& stage,
                  const Work& work, const Task& parent = {});

/// The same for many small items, handed out in batches, each counted as progress.
void for_each_file(std::size_t count, const Execution& execution, std::string_view stage,
                   const Work& work, const Task& parent = {});

/// On the calling thread, where the progress callback can cancel it.
void as_task(const Execution& execution, std::string_view stage,
             const std::function<void(const Task&)>& work);

}  // namespace shardwise::os
