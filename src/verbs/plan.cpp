#include "verbs/plan.hpp"

#include <algorithm>
#include <bit>
#include <numeric>
#include <optional>
#include <random>

#include "base/arithmetic.hpp"

namespace shardwise {
namespace {

/// Less work than this is not worth starting a thread for.
constexpr std::uint64_t smallest_task_bytes = 512 * KiB;
/// Opening and closing a file takes about as long as copying this much.
constexpr std::uint64_t file_cost_bytes = 16 * KiB;
/// So that the threads finish close together.
constexpr std::uint64_t tasks_per_thread = 8;
/// So that the plan stays small however large the array is.
constexpr std::uint64_t most_tasks = 65536;
/// Each further task is a further request.
constexpr std::uint64_t waiting_tasks_per_thread = 2;

/// The size of a tile in an array that is read as `access` says, and is part of work on `bytes` in
/// `files`.
std::uint64_t choose_tile_bytes(std::uint64_t bytes, std::uint64_t files, const Access& access,
                                unsigned threads, TileLimits limits) {
  // A power of two, so that tiles keep to whole pages and digest blocks where the type allows.
  const auto share = [&](std::uint64_t worth, std::uint64_t most) {
    return std::bit_ceil(divide_up(bytes, std::clamp<std::uint64_t>(worth, 1, most)));
  };
  if (const Latency& latency = access.latency; latency.waiting_reads > 0) {
    // Every file costs a round trip, however small it is.
    const std::uint64_t worth = std::max(bytes / latency.read_bytes, files);
    return std::min(
        std::max(limits.preferred_bytes, std::min(latency.read_bytes, limits.largest_bytes)),
        share(worth, threads * waiting_tasks_per_thread));
  }
  const std::uint64_t worth = bytes / divide_up(smallest_task_bytes, access.effort) +
                              files / (smallest_task_bytes / file_cost_bytes);
  return std::min(divide_up(limits.preferred_bytes, access.effort),
                  share(worth, threads * tasks_per_thread));
}

/// In elements: `bytes`, or more where the array reads well only in batches of rows.
std::uint64_t choose_tile(std::uint64_t bytes, const ArrayCosts& array, unsigned threads,
                          TileLimits limits) {
  const auto& [spec, access] = array;
  const std::uint64_t itemsize = spec.dtype.itemsize();
  const std::uint64_t tile = divide_up(bytes, itemsize);
  if (access.batch_rows == 0) return tile;

  const std::uint64_t row = spec.row_elements();
  const std::uint64_t most_rows = limits.largest_bytes / itemsize / row;
  if (most_rows == 0) return divide_up(limits.largest_bytes, itemsize);
  const std::uint64_t share = divide_up(spec.rows(), access.sequential.empty() ? threads : 1);
  return row * std::min(most_rows, std::max(tile / row, std::min(access.batch_rows, share)));
}

/// About `bytes`, in whole rows where those are what the array reads well.
std::uint64_t elements_in(std::uint64_t bytes, const ArrayCosts& array) {
  const auto& [spec, access] = array;
  const std::uint64_t elements = divide_up(std::min(bytes, spec.bytes()), spec.dtype.itemsize());
  const std::uint64_t row = spec.row_elements();
  return access.batch_rows > 0 && elements > row ? round_down(elements, row) : elements;
}

/// Appends the tasks of an array that begins at `start`: `step` elements each, or a whole range
/// that cannot seek.
void cut_into_tasks(const ArrayCosts& array, std::uint64_t start, std::uint64_t step,
                    std::vector<ElementRange>& tasks) {
  std::uint64_t at = 0;
  const auto add = [&](std::uint64_t end) {
    tasks.push_back({start + at, start + end});
    at = end;
  };
  const auto add_steps_up_to = [&](std::uint64_t end) {
    while (at < end) add(std::min(end, round_down(at, step) + step));
  };
  for (const ElementRange run : array.access.sequential) {
    add_steps_up_to(run.begin);
    add(run.end);
  }
  add_steps_up_to(array.spec.elements());
}

/// How many bytes could be copied in the time that reading a small array takes. Empty for one that
/// is worth a task of its own.
std::optional<std::uint64_t> cost_if_small(const ArrayCosts& array) {
  const auto& [spec, access] = array;
  if (spec.bytes() >= smallest_task_bytes / access.effort) return std::nullopt;
  if (access.latency.waiting_reads > 0)
    return access.files > 1 ? std::nullopt : std::optional(smallest_task_bytes);
  const std::uint64_t cost =
      spec.bytes() * access.effort + std::max<std::uint64_t>(access.files, 1) * file_cost_bytes;
  return cost < smallest_task_bytes ? std::optional(cost) : std::nullopt;
}

/// Reorders the tasks so that the threads, each going through its own run, take them in turns.
std::vector<ElementRange> interleave(const std::vector<ElementRange>& tasks, unsigned threads) {
  const std::size_t runs = std::min<std::size_t>(threads, tasks.size());
  const auto start_of = [&](std::size_t run) { return tasks.size() * run / runs; };
  std::vector<ElementRange> reordered(tasks.size());
  for (std::size_t next = 0, turn = 0; next < tasks.size(); ++turn) {
    for (std::size_t run = 0; run < runs; ++run) {
      if (start_of(run) + turn < start_of(run + 1)) reordered[start_of(run) + turn] = tasks[next++];
    }
  }
  return reordered;
}

}  // namespace

std::pair<std::size_t, ElementRange> Plan::first_tile(ElementRange positions) const {
  const auto next = std::ranges::upper_bound(starts, positions.begin);
  const auto array = static_cast<std::size_t>(next - starts.begin()) - 1;
  const std::uint64_t begin = positions.begin - starts[array];
  const std::uint64_t end = std::min(positions.end, *next) - starts[array];
  const std::uint64_t size = tile_sizes[array];
  return {array, {begin, std::min(end, round_down(begin, size) + size)}};
}

Plan plan_tiles(std::span<const ArrayCosts> arrays, unsigned threads, TileLimits limits,
                const LoadSettings& settings) {
  std::uint64_t bytes = 0;
  std::uint64_t files = 0;
  std::uint64_t small_costs = 0;
  bool waits = false;
  for (const ArrayCosts& array : arrays) {
    bytes = checked_add(bytes, array.spec.bytes());
    files += array.access.files;
    small_costs += cost_if_small(array).value_or(0);
    waits = waits || array.access.latency.waiting_reads > 0;
  }
  // Neighbours within a task share reads, so small arrays make no more tasks than the threads need.
  const std::uint64_t task_cost =
      std::max(smallest_task_bytes,
               small_costs / (threads * (waits ? waiting_tasks_per_thread : tasks_per_thread)));
  const std::uint64_t asked = settings.task_bytes;
  Plan plan;
  // A small array joins the task beside it, until that has gathered a task's worth of them.
  std::uint64_t gathered = 0;
  bool has_only_small = false;
  for (const ArrayCosts& array : arrays) {
    const std::uint64_t start = plan.starts.back();
    if (array.spec.bytes() == 0) {
      plan.starts.push_back(start);
      plan.tile_sizes.push_back(1);
      continue;
    }
    const std::uint64_t tile =
        asked == 0 ? choose_tile(choose_tile_bytes(bytes, files, array.access, threads, limits),
                                 array, threads, limits)
                   : elements_in(std::min(asked, limits.largest_bytes), array);
    const std::uint64_t all_tiles = divide_up(bytes / array.spec.dtype.itemsize(), tile);
    const std::uint64_t tiles_per_task =
        std::max(divide_up(all_tiles, most_tasks), elements_in(asked, array) / tile);
    const std::size_t first = plan.tasks.size();
    cut_into_tasks(array, start, tile * tiles_per_task, plan.tasks);
    plan.starts.push_back(start + array.spec.elements());
    plan.tile_sizes.push_back(tile);

    const auto cost = cost_if_small(array);
    const bool is_small = cost && plan.tasks.size() == first + 1;
    if (first > 0 && gathered < task_cost && (is_small || has_only_small)) {
      plan.tasks[first - 1].end = plan.tasks[first].end;
      plan.tasks.erase(plan.tasks.begin() + static_cast<std::ptrdiff_t>(first));
      has_only_small = has_only_small && is_small;
    } else {
      gathered = 0;
      has_only_small = is_small;
    }
    if (is_small) gathered += cost.value_or(0);
  }
  if (settings.tile_order == TileOrder::interleaved) plan.tasks = interleave(plan.tasks, threads);
  if (settings.tile_order == TileOrder::shuffled)
    std::ranges::shuffle(plan.tasks, std::mt19937_64(plan.tasks.size()));
  return plan;
}

std::vector<std::uint64_t> plan_cuts(const ArraySpec& spec, std::uint64_t shards,
                                     std::uint64_t alignment) {
  const std::uint64_t row_bytes = spec.row_elements() * spec.dtype.itemsize();
  std::uint64_t unit = alignment / std::gcd(alignment, row_bytes);
  if (divide_up(spec.rows(), unit) < shards) unit = 1;
  const std::uint64_t units = divide_up(spec.rows(), unit);
  std::vector<std::uint64_t> rows(shards);
  std::uint64_t left = spec.rows();
  for (std::uint64_t i = 0; i < shards; ++i) {
    rows[i] = std::min(left, (units / shards + (i < units % shards ? 1 : 0)) * unit);
    left -= rows[i];
  }
  return rows;
}

}  // namespace shardwise
