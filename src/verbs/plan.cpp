#include "verbs/plan.hpp"

#include <algorithm>
#include <bit>
#include <numeric>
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

std::uint64_t choose_tile_bytes(const ArraySpec& spec, const Access& access, unsigned threads,
                                TileLimits limits) {
  // A power of two, so that tiles keep to whole pages and digest blocks where the type allows.
  const auto share = [&](std::uint64_t worth, std::uint64_t most) {
    return std::bit_ceil(divide_up(spec.bytes(), std::clamp<std::uint64_t>(worth, 1, most)));
  };
  if (const Latency& latency = access.latency; latency.waiting_reads > 0) {
    // Every file costs a round trip, however small it is.
    const std::uint64_t worth = std::max(spec.bytes() / latency.read_bytes, access.files);
    return std::min(
        std::max(limits.preferred_bytes, std::min(latency.read_bytes, limits.largest_bytes)),
        share(worth, threads * waiting_tasks_per_thread));
  }
  const std::uint64_t worth = spec.bytes() / divide_up(smallest_task_bytes, access.effort) +
                              access.files / (smallest_task_bytes / file_cost_bytes);
  return std::min(divide_up(limits.preferred_bytes, access.effort),
                  share(worth, threads * tasks_per_thread));
}

std::uint64_t choose_tile(const ArraySpec& spec, const Access& access, unsigned threads,
                          TileLimits limits) {
  const std::uint64_t itemsize = spec.dtype.itemsize();
  const std::uint64_t bytes = choose_tile_bytes(spec, access, threads, limits);
  const std::uint64_t tile = divide_up(bytes, itemsize);
  if (access.batch_rows == 0) return tile;

  const std::uint64_t row = spec.row_elements();
  const std::uint64_t most_rows = limits.largest_bytes / itemsize / row;
  if (most_rows == 0) return divide_up(limits.largest_bytes, itemsize);
  const std::uint64_t share = divide_up(spec.rows(), access.sequential.empty() ? threads : 1);
  return row * std::min(most_rows, std::max(tile / row, std::min(access.batch_rows, share)));
}

/// About `bytes`, in whole rows where those are what the array reads well.
std::uint64_t elements_in(std::uint64_t bytes, const ArraySpec& spec, const Access& access) {
  const std::uint64_t elements = divide_up(std::min(bytes, spec.bytes()), spec.dtype.itemsize());
  const std::uint64_t row = spec.row_elements();
  return access.batch_rows > 0 && elements > row ? round_down(elements, row) : elements;
}

/// Deals the tasks round the runs that the threads begin with.
std::vector<ElementRange> interleave(const std::vector<ElementRange>& tasks, unsigned threads) {
  const std::size_t runs = std::min<std::size_t>(threads, tasks.size());
  const auto start_of = [&](std::size_t run) { return tasks.size() * run / runs; };
  std::vector<ElementRange> dealt(tasks.size());
  for (std::size_t next = 0, turn = 0; next < tasks.size(); ++turn) {
    for (std::size_t run = 0; run < runs; ++run) {
      if (start_of(run) + turn < start_of(run + 1)) dealt[start_of(run) + turn] = tasks[next++];
    }
  }
  return dealt;
}

}  // namespace

Plan plan_tiles(const ArraySpec& spec, const Access& access, unsigned threads, TileLimits limits,
                const LoadSettings& settings) {
  if (spec.bytes() == 0) return {};
  const std::uint64_t asked = settings.task_bytes;
  Plan plan{.tile = asked == 0 ? choose_tile(spec, access, threads, limits)
                               : elements_in(std::min(asked, limits.largest_bytes), spec, access)};
  const std::uint64_t step =
      plan.tile * std::max(divide_up(divide_up(spec.elements(), plan.tile), most_tasks),
                           elements_in(asked, spec, access) / plan.tile);
  std::uint64_t at = 0;
  const auto add_tiles_up_to = [&](std::uint64_t end) {
    while (at < end) {
      plan.tasks.push_back({at, std::min(end, round_down(at, step) + step)});
      at = plan.tasks.back().end;
    }
  };
  for (const ElementRange run : access.sequential) {
    add_tiles_up_to(run.begin);
    plan.tasks.push_back(run);
    at = run.end;
  }
  add_tiles_up_to(spec.elements());
  if (settings.tile_order == TileOrder::interleaved) plan.tasks = interleave(plan.tasks, threads);
  if (settings.tile_order == TileOrder::shuffled)
    std::ranges::shuffle(plan.tasks, std::mt19937_64(plan.tasks.size()));
  return plan;
}

Access combine(const Access& a, const Access& b) {
  std::vector<ElementRange> runs;
  std::ranges::merge(a.sequential, b.sequential, std::back_inserter(runs), {}, &ElementRange::begin,
                     &ElementRange::begin);
  Access both{{},
              std::max(a.batch_rows, b.batch_rows),
              a.files + b.files,
              a.computed || b.computed,
              std::max(a.effort, b.effort),
              a.latency.with(b.latency)};
  for (const ElementRange run : runs) {
    if (both.sequential.empty() || both.sequential.back().end <= run.begin) {
      both.sequential.push_back(run);
    } else {
      both.sequential.back().end = std::max(both.sequential.back().end, run.end);
    }
  }
  return both;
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
