#include "verbs/tiles.hpp"

#include "array/read_ahead.hpp"
#include "base/os/workers.hpp"
#include "formats/settings_file.hpp"
#include "storage/lookahead.hpp"

namespace shardwise {
namespace {

/// Where reads wait, the memory that the verb allows all its threads is shared out anew: among as
/// many workers as can each have a tile that is worth a read.
void share_out(const Latency& latency, TileLimits& limits, Execution& execution) {
  const std::uint64_t threads = os::thread_count(execution);
  const std::uint64_t budget = std::min(limits.largest_bytes, max_size / threads) * threads;
  execution.threads = static_cast<unsigned>(std::clamp<std::uint64_t>(
      budget / latency.read_bytes, 1, os::thread_count(latency.with_threads(execution))));
  limits.largest_bytes = budget / execution.threads;
}

}  // namespace

Execution with_settings(Execution execution, const LoadSettings& settings) {
  if (execution.threads == 0) execution.threads = settings.threads;
  execution.settings = settings;
  return execution;
}

void require_room(std::span<const Array> arrays, std::span<const std::span<std::byte>> out) {
  if (out.size() != arrays.size())
    fail("there are {} destinations for {} arrays.", out.size(), arrays.size());
  for (std::size_t i = 0; i < out.size(); ++i) {
    if (out[i].size() == arrays[i].spec().bytes()) continue;
    fail("the destination has {} bytes, but the array has {}.", out[i].size(),
         arrays[i].spec().bytes());
  }
}

void require_method_applies(const Array::Impl& array, const LoadSettings& settings) {
  if (settings.read_method == ReadMethod::pread || array.spec().bytes() == 0) return;
  const Access access = array.access(array.all());
  const bool waits = access.latency.waiting_reads > 0;
  if (!waits && access.files > 0 && access.sequential.empty()) return;
  fail_on(array.name(), "cannot be read by the method '{}': {}.\nSet read_method to 'pread'.",
          setting_text(settings, "read_method"),
          waits               ? "it is read over a network"
          : access.files == 0 ? "it is not in a file"
                              : "it has compressed data");
}

void for_each_tile(std::span<const ArrayCosts> arrays, TileLimits limits,
                   const Execution& execution, std::string_view stage,
                   const std::function<void(std::size_t, ElementRange, const Task&)>& visit,
                   const LoadSettings& settings) {
  Latency latency;
  Progress progress{stage, Progress::Unit::bytes, 0, 0};
  for (const auto& [spec, access] : arrays) {
    latency = latency.with(access.latency);
    progress.total += spec.bytes();
  }
  Execution workers{execution.threads, execution.on_progress, settings};
  if (latency.waiting_reads > 0) share_out(latency, limits, workers);
  if (latency.needs_caller) workers.threads = 1;
  const Plan plan = plan_tiles(arrays, os::thread_count(workers), limits, settings);
  // An inflater would use spare threads to read out of order, which takes many small reads.
  if (latency.waiting_reads > 0 && plan.tasks.size() < workers.threads)
    workers.threads = std::max(1U, static_cast<unsigned>(plan.tasks.size()));
  os::parallel_for(plan.tasks.size(), workers, progress, [&](std::size_t index, const Task& task) {
    const ElementRange own = plan.tasks[index];
    Lookahead lookahead;
    Stretches stretches;
    for (std::uint64_t at = own.begin; at < own.end;) {
      const auto [array, tile] = plan.first_tile({at, own.end});
      const bool is_among_others =
          tile.size() == plan.starts[array + 1] - plan.starts[array] && tile.size() < own.size();
      const std::uint64_t left = std::min(own.end, plan.starts[array + 1]) - at;
      stretches.expect(left);
      visit(array, tile, (is_among_others ? task.with(&lookahead) : task).with(stretches));
      if (tile.size() == left) stretches = {};
      task.checkpoint(tile.size() * arrays[array].spec.dtype.itemsize());
      at += tile.size();
    }
  });
}

void for_each_tile(const ArraySpec& spec, const Access& access, TileLimits limits,
                   const Execution& execution, std::string_view stage,
                   const std::function<void(ElementRange, const Task&)>& visit,
                   const LoadSettings& settings) {
  const ArrayCosts array{spec, access};
  for_each_tile(
      {&array, 1}, limits, execution, stage,
      [&](std::size_t /*only*/, ElementRange tile, const Task& task) { visit(tile, task); },
      settings);
}

std::vector<ArrayCosts> costs_of(std::span<const Array> arrays) {
  std::vector<ArrayCosts> costs;
  costs.reserve(arrays.size());
  for (const Array& array : arrays) costs.push_back(ArrayCosts::of(array.impl()));
  return costs;
}

Tile::Tile(const Array::Impl& array, ElementRange range, const Task& task)
    : scratch_(array.data() == nullptr ? range.size() * array.itemsize() : 0) {
  const std::byte* start = scratch_.data();
  if (array.data() == nullptr) {
    array.read_one(range, scratch_.data(), task);
  } else {
    start = array.data() + range.begin * array.itemsize();
  }
  bytes_ = {start, range.size() * array.itemsize()};
}

}  // namespace shardwise
