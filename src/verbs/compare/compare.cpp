#include "shardwise/compare.hpp"

#include "base/arithmetic.hpp"
#include "base/os/workers.hpp"
#include "verbs/compare/matching.hpp"

namespace shardwise {
namespace {

/// An array of at least this size is worth all the threads. Smaller ones get one each.
constexpr std::uint64_t large_bytes = 8 * MiB;

}  // namespace

Comparison compare(const ArraySet& actual, const ArraySet& expected,
                   const CompareOptions& options) {
  Matching matching(actual, expected, options);
  using Pair = std::pair<Array, Array>;
  const auto run = [&](std::size_t i, const Pair& pair, const Execution& execution) {
    matching.record(i, compare_arrays(pair.first, pair.second, matching.options(i, execution)));
  };
  std::vector<std::optional<Pair>> large(matching.size());
  os::for_each_file(matching.size(), options.execution, "comparing",
                    [&](std::size_t i, const Task& task) {
                      Pair pair = matching.open(i, task);
                      if (matching.size() == 1 || pair.first.spec().bytes() >= large_bytes) {
                        large[i] = std::move(pair);
                      } else {
                        run(i, pair, {.threads = 1});
                        task.checkpoint();
                      }
                    });
  for (std::size_t i = 0; i < large.size(); ++i) {
    if (!large[i]) continue;
    run(i, *std::exchange(large[i], std::nullopt), options.execution);
    // Each may be over before its own first report, and Ctrl-C would never be seen.
    if (options.execution.on_progress && large.size() > 1) {
      options.execution.on_progress({"comparing", Progress::Unit::files, i + 1, large.size()});
    }
  }
  return matching.finish();
}

}  // namespace shardwise
