#include "tools/sweep/load/load_cohort.hpp"

#include <algorithm>
#include <atomic>
#include <chrono>

#include "base/fail.hpp"
#include "base/os/library.hpp"
#include "base/os/memory.hpp"
#include "base/os/path.hpp"
#include "base/os/process.hpp"
#include "base/os/publication.hpp"
#include "base/os/workers.hpp"
#include "base/text.hpp"
#include "formats/open/resolve.hpp"
#include "formats/settings_file.hpp"
#include "shardwise/digest.hpp"
#include "shardwise/load.hpp"
#include "shardwise/views.hpp"
#include "storage/file_source.hpp"
#include "tools/sweep/workspace.hpp"
#include "verbs/tiles.hpp"

namespace shardwise {
namespace {

/// One byte in this many may stay cached when cold, or come from storage when warm.
constexpr std::uint64_t tolerated_part = 20;
/// The count of bytes from storage includes the pages of the program itself.
constexpr std::uint64_t program_bytes = 16 * MiB;

bool is_on_a_server(const Access& access) { return access.latency.waiting_reads > 0; }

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
  if (is_on_a_server(access)) return false;
  if (cache == Cache::cold) {
    make_cold(array, options.execution);
  } else {
    make_warm(array.impl(), access, options.execution);
  }
  return true;
}

constexpr std::string_view list_prefix = "try.";
constexpr const char* digest_name = "digest.txt";

struct Choices {
  LoadSettings control{};
  Cache cache = Cache::warm;
  /// The values to try, for the settings where the user lists them.
  std::map<std::string, std::string, std::less<>> lists{};
};

struct Subject {
  Array array;
  Access access;
  /// None if it is remote.
  std::vector<std::string> files;
};

void require_known(const std::string& key) {
  std::vector<std::string> names(setting_keys.begin(), setting_keys.end());
  for (const auto name : setting_keys) names.push_back(fmt::format("{}{}", list_prefix, name));
  names.emplace_back("cache");
  if (std::ranges::find(names, key) != names.end()) return;
  fail("--set has the unknown key {}.\n{}", excerpt(key),
       suggest(key, std::vector<std::string_view>(names.begin(), names.end())));
}

Choices parse_choices(const LoadSweep& request) {
  Choices choices;
  for (const auto& [key, value] : request.set) {
    require_known(key);
    if (key.starts_with(list_prefix)) {
      choices.lists[key.substr(list_prefix.size())] = value;
    } else if (key == "cache") {
      const std::string state = to_lower(trim(value));
      if (state != "warm" && state != "cold")
        fail("cache must be warm or cold, not {}.", excerpt(value));
      choices.cache = state == "cold" ? Cache::cold : Cache::warm;
    } else if (value.find(',') != std::string::npos) {
      fail("{0} is the control's one value.\nFor a list of values, set {1}{0}.", key, list_prefix);
    } else {
      set_setting(choices.control, key, value);
    }
  }
  if (const unsigned threads = request.open.execution.threads; threads > 0)
    set_setting(choices.control, "threads", threads);
  return choices;
}

unsigned threads_of(const Subject& subject, const LoadSettings& settings) {
  return os::thread_count(subject.access.latency.with_threads({settings.threads}));
}

std::vector<std::string> usual_values(std::string_view key, const Subject& subject, Cache cache) {
  if (key == "tile_order") return {tile_orders.begin(), tile_orders.end()};
  if (key == "read_method") return {read_methods.begin(), read_methods.end()};
  if (key == "task_bytes") return {"auto", "256KiB", "2MiB", "8MiB", "32MiB", "128MiB"};
  // More threads than CPUs can pay only while some of them wait.
  const bool waits = cache == Cache::cold || is_on_a_server(subject.access);
  const unsigned usual = threads_of(subject, {});
  std::vector<std::string> counts;
  for (const unsigned count : {usual / 4, usual / 2, usual, usual * 2, usual * (waits ? 4 : 2)}) {
    counts.push_back(std::to_string(os::thread_count({std::max(count, 1U)})));
  }
  return counts;
}

bool do_the_same(const Subject& subject, const LoadSettings& a, const LoadSettings& b) {
  if (a.read_method != b.read_method || threads_of(subject, a) != threads_of(subject, b))
    return false;
  const auto plan = [&](const LoadSettings& settings) {
    const ArrayCosts array{subject.array.spec(), subject.access};
    return plan_tiles({&array, 1}, threads_of(subject, settings), direct_tiles, settings);
  };
  const Plan first = plan(a);
  const Plan second = plan(b);
  const std::uint64_t all = subject.array.spec().elements();
  return first.tasks == second.tasks &&
         std::min(first.tile_sizes[0], all) == std::min(second.tile_sizes[0], all);
}

/// Each with its name. A value that the user lists is tried even if it should change nothing.
std::vector<std::pair<std::string, LoadSettings>> vary(const Choices& choices,
                                                       const Subject& subject) {
  std::vector<std::pair<std::string, LoadSettings>> variants{{"control", choices.control}};
  for (const std::string_view key : setting_keys) {
    const auto list = choices.lists.find(key);
    const bool is_listed = list != choices.lists.end();
    std::vector<std::string> values;
    if (!is_listed) {
      values = usual_values(key, subject, choices.cache);
    } else if (!trim(list->second).empty()) {
      for (const std::string_view value : split(list->second, ',')) values.emplace_back(value);
    }
    for (const std::string& value : values) {
      LoadSettings settings = choices.control;
      set_setting(settings, key, value);
      const auto repeats = [&](const auto& other) {
        return is_listed ? other.second == settings : do_the_same(subject, other.second, settings);
      };
      if (std::ranges::none_of(variants, repeats))
        variants.emplace_back(fmt::format("{}={}", key, setting_text(settings, key)), settings);
    }
  }
  return variants;
}

std::optional<std::string> rejection_of(const Subject& subject, const LoadSettings& settings,
                                        const Execution& execution) {
  try {
    require_method_applies(subject.array.impl(), settings);
    if (settings.read_method != ReadMethod::uncached) return std::nullopt;
    os::for_each_file(subject.files.size(), execution, "checking",
                      [&](std::size_t i, const Task& /*task*/) {
                        open_for_uncached_reads(subject.files[i], subject.files[i]);
                      });
    return std::nullopt;
  } catch (const Error& error) {
    if (error.kind() != ErrorKind::invalid) throw;
    return std::string(split(error.what(), '\n').front());  // The rest is advice for a load.
  }
}

void require_evictable(const Subject& subject, const Execution& execution) {
  if (is_on_a_server(subject.access)) {
    fail_on(subject.array.impl().name(), "cannot be made cold: its cache is on the server.");
  }
  os::for_each_file(
      subject.files.size(), execution, "checking", [&](std::size_t i, const Task& /*task*/) {
        if (os::lives_in_memory(os::File::open(subject.files[i])))
          fail_on(subject.files[i], "cannot be made cold: its file system is in memory.");
      });
}

/// Of the names, sizes and times of the files. Their content is not read.
std::string fingerprint(const Subject& subject, const Execution& execution) {
  std::vector<os::Identity> versions(subject.files.size());
  os::for_each_file(versions.size(), execution, "checking",
                    [&](std::size_t i, const Task& /*task*/) {
                      versions[i] = os::status(subject.files[i]).value_or(os::Status()).identity;
                    });
  std::string listing;
  for (std::size_t i = 0; i < versions.size(); ++i) {
    listing += fmt::format("{}/{}/{}.{}\n", os::file_name(subject.files[i]), versions[i].size,
                           versions[i].modified_seconds, versions[i].modified_nanoseconds);
  }
  for (const ShardInfo& shard : subject.array.shards()) {
    listing += fmt::format("{}/{}\n", os::file_name(shard.name), shard.rows);
  }
  return digest(view(listing.data(), {Scalar::uint8, {listing.size()}}), execution);
}

sweep::Argv sample_command(const LoadSweep& request, const sweep::Paths& paths,
                           const sweep::Argv& flags) {
  sweep::Argv command{paths.executable, "sweep", "load-sample"};
  command.insert(command.end(), flags.begin(), flags.end());
  command.insert(command.end(), request.open_flags.begin(), request.open_flags.end());
  command.insert(command.end(), {"--", request.source});
  return command;
}

sweep::Steps steps_of(const LoadSweep& request, const LoadSettings& settings, Cache cache,
                      const sweep::Paths& paths) {
  sweep::Argv flags{"--settings", os::join(paths.own, sweep::settings_file)};
  if (cache == Cache::cold) flags.emplace_back("--cold");
  return {.files = {{std::string(sweep::settings_file),
                     format_settings(settings, "one case of a sweep")}},
          .measure = sample_command(request, paths, flags),
          .inspect = [reference = os::join(paths.shared, digest_name)](
                         const std::string& printed) -> std::optional<std::string> {
            const std::string expected = os::read_file(reference).value_or("");
            if (printed.find("digest=" + expected + "\n") != std::string::npos) return std::nullopt;
            return fmt::format("what it loaded does not have the source's digest, {}", expected);
          }};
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

sweep::Cohort load_cohort(const LoadSweep& request) {
  const Choices choices = parse_choices(request);
  const Execution& execution = request.open.execution;
  const Array array = open(request.source, request.open);
  if (array.spec().bytes() == 0)
    fail_on(array.impl().name(), "is empty: there is no load to time.");
  const Access access = array.impl().access(array.impl().all());
  const Subject subject{array, access,
                        is_on_a_server(access) ? std::vector<std::string>() : files_of(array)};
  if (choices.cache == Cache::cold) require_evictable(subject, execution);

  sweep::Cohort cohort{
      .workload = "load",
      .metric = "seconds",
      .counters = {"bytes_from_storage"},
      .executable = os::own_executable(),
      .freeze = !os::needs_own_folder(),
      .settings = {{"source",
                    is_on_a_server(access) ? array.impl().name() : os::absolute(request.source)},
                   {"source's files", fingerprint(subject, execution)},
                   {"shape", array.spec().shape},
                   {"dtype", array.spec().dtype.name()},
                   {"flags", request.open_flags},
                   {"cache", choices.cache == Cache::cold ? "cold" : "warm"},
                   {"cpus", os::thread_count({})}},
      .prepare =
          [request](const sweep::Paths& paths) {
            return sample_command(
                request, paths,
                {"--digest-to", os::join(paths.shared, digest_name), "--overwrite"});
          },
      .reports = {std::string(sweep::settings_file)}};
  for (const auto& [name, settings] : vary(choices, subject)) {
    cohort.cases.push_back(
        {.name = name,
         .params = settings_json(settings),
         .rejection = rejection_of(subject, settings, execution),
         .steps = [request, own = settings, cache = choices.cache](const sweep::Paths& paths) {
           return steps_of(request, own, cache, paths);
         }});
  }
  return cohort;
}

void write_chosen_settings(sweep::Report& report) {
  const auto winner = report.conclusion.winner;
  const sweep::Case& chosen = report.cohort.cases.at(winner.value_or(0));
  const std::string origin =
      fmt::format("{} of a {} sweep",
                  winner ? chosen.name + ", the confirmed winner" : "the control",
                  Json(report.cohort.settings).at("cache").as_string()) +
      (winner ? "" : " that confirmed no winner");
  const std::string path = os::join(report.output, sweep::settings_file);
  os::PendingFile(path).commit_text(format_settings(parse_settings(chosen.params), origin));
  report.files["settings"] = path;
}

}  // namespace shardwise
