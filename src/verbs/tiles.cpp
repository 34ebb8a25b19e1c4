#include "verbs/tiles.hpp"

#include "base/os/workers.hpp"
#include "storage/network.hpp"

namespace shardwise {
namespace {

/// Behind a network, the memory that the verb allows all its threads is shared out anew: among as
/// many workers as can each have a tile that is worth a request.
void share_out_for_network(TileLimits& limits, Execution& execution) {
  const std::uint64_t threads = os::thread_count(execution);
  const std::uint64_t budget = std::min(limits.largest_bytes, max_size / threads) * threads;
  execution.threads = static_cast<unsigned>(std::clamp<std::uint64_t>(
      budget / remote_read_bytes, 1, os::thread_count(with_workers(execution, true))));
  limits.largest_bytes = budget / execution.threads;
}

}  // namespace

void for_each_tile(const ArraySpec& spec, const Access& access, TileLimits limits,
                   const Execution& execution, std::string_view stage,
                   const std::function<void(ElementRange)>& visit, const LoadSettings& settings) {
  Execution workers = execution;
  if (access.remote) share_out_for_network(limits, workers);
  const Plan plan = plan_tiles(spec, access, os::thread_count(workers), limits, settings);
  // An inflater would use spare threads to read out of order, which takes many small requests.
  if (access.remote && plan.tasks.size() < workers.threads)
    workers.threads = std::max(1U, static_cast<unsigned>(plan.tasks.size()));
  const Progress progress{stage, Progress::Unit::bytes, 0, spec.bytes()};
  os::parallel_for(plan.tasks.size(), workers, progress, [&](std::size_t index) {
    const ElementRange task = plan.tasks[index];
    for (std::uint64_t at = task.begin; at < task.end;) {
      const ElementRange tile{at, std::min(task.end, round_down(at, plan.tile) + plan.tile)};
      visit(tile);
      os::checkpoint(tile.size() * spec.dtype.itemsize());
      at = tile.end;
    }
  });
}

Tile::Tile(const Array::Impl& array, ElementRange range)
    : scratch_(array.data() == nullptr ? range.size() * array.itemsize() : 0) {
  const std::byte* start = scratch_.data();
  if (array.data() == nullptr) {
    array.read_one(range, scratch_.data());
  } else {
    start = array.data() + range.begin * array.itemsize();
  }
  bytes_ = {start, range.size() * array.itemsize()};
}

}  // namespace shardwise
