#include "transfer/tiles.hpp"

#include "os/workers.hpp"

namespace shardwise {

void for_each_tile(const ArraySpec& spec, const Access& access, TileLimits limits,
                   const Execution& execution, std::string_view stage,
                   const std::function<void(ElementRange)>& visit) {
  const Plan plan = plan_tiles(spec, access, os::thread_count(execution), limits);
  const Progress progress{stage, Progress::Unit::bytes, 0, spec.bytes()};
  os::parallel_for(plan.tasks.size(), execution, progress, [&](std::size_t index) {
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
