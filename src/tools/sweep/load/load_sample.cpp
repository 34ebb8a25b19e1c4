#include "tools/sweep/load/load_sample.hpp"

#include <algorithm>
#include <atomic>
#include <chrono>

#include "base/fail.hpp"
#include "base/os/memory.hpp"
#include "base/os/workers.hpp"
#include "base/text.hpp"
#include "formats/open/resolve.hpp"
#include "shardwise/digest.hpp"
#include "shardwise/load.hpp"
#include "shardwise/views.hpp"
#include "verbs/tiles.hpp"

namespace shardwise {
namespace {

/// One part in this many may be on the wrong side of the cache.
constexpr std::uint64_t tolerated_part = 20;
/// The count of bytes from storage includes the pages of the program itself.
constexpr std::uint64_t program_bytes = 16 * MiB;

void make_cold(const Array& array, const Execution& execution) {
  const std::vector<std::string> files = files_of(array);
  std::atomic<std::uint64_t> total = 0;
  std::atomic<std::uint64_t> kept = 0;
  os::for_each_file(files.size(), execution, "evicting", [&](std::size_t i, const Task& /*task*/) {
    const os::File file = os::File::open(files[i]);
    total += file.status().identity.size;
    kept += os::evict_and_count(file).value_or(0);
  });
  if (kept > total / tolerated_part) {
    fail_on(array.impl().name(),
            "cannot be made cold: {} of {} stay cached after eviction, as when another process has "
            "the files mapped.",
            format_bytes(kept), format_bytes(total));
  }
}

/// Reads the array and not its files, of which it may be a small part.
void make_warm(const Array::Impl& array, const Access& access, const Execution& execution) {
  for_each_tile(
      array.spec(), access, streaming_tiles, execution, "warming",
      [&](ElementRange range, const Task& task) { const Tile discarded(array, range, task); });
}

/// False if the source is remote, and so has no page cache to prepare.
bool prepare_cache(const std::string& source, const OpenOptions& options, Cache cache) {
  const Array array = open(source, options);
  const Access access = array.impl().access(array.impl().all());
  if (access.latency.waiting_reads > 0) return false;
  if (cache == Cache::cold) {
    make_cold(array, options.execution);
  } else {
    make_warm(array.impl(), access, options.execution);
  }
  return true;
}

}  // namespace

std::vector<std::string> files_of(const Array& array) {
  std::vector<std::string> files;
  for (const ShardInfo& shard : array.shards()) {
    files.push_back(os::status(shard.name) ? shard.name : resolve(shard.name).path);
  }
  std::ranges::sort(files);
  files.erase(std::ranges::unique(files).begin(), files.end());
  return files;
}

LoadSample sample_load(const std::string& source, const OpenOptions& options,
                       const LoadSettings& settings, Cache cache) {
  const bool is_local = prepare_cache(source, options, cache);
  OpenOptions timed = options;
  timed.execution = with_settings(options.execution, {.threads = settings.threads});

  const auto fetched_before = os::bytes_from_storage();
  const auto start = std::chrono::steady_clock::now();
  const LoadedArray loaded = load(open(source, timed), with_settings(options.execution, settings));
  const std::chrono::duration<double> taken = std::chrono::steady_clock::now() - start;
  auto fetched = os::bytes_from_storage();
  if (fetched) *fetched -= fetched_before.value_or(0);

  if (is_local && cache == Cache::warm && settings.read_method != ReadMethod::uncached &&
      fetched.value_or(0) > loaded.spec.bytes() / tolerated_part + program_bytes) {
    fail_on(source, "does not stay warm: {} came from storage again, so sweep it with --cold.",
            format_bytes(fetched.value_or(0)));
  }
  return {taken.count(), digest(view(loaded.data.get(), loaded.spec), options.execution), fetched};
}

}  // namespace shardwise
