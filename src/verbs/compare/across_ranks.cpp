#include "verbs/compare/across_ranks.hpp"

#include "array/array_impl.hpp"
#include "array/packed.hpp"
#include "base/arithmetic.hpp"
#include "base/os/workers.hpp"
#include "ranks/collective.hpp"
#include "verbs/compare/matching.hpp"
#include "verbs/compare/pairing.hpp"
#include "verbs/deferred_checks.hpp"

namespace shardwise {
namespace {

struct Job {
  std::size_t array;
  RowRange rows;
};

/// Each rank's jobs. A row goes to the rank in whose share of the elements it begins.
std::vector<std::vector<Job>> plan_jobs(const std::vector<std::optional<Pairing>>& pairings,
                                        unsigned ranks) {
  std::uint64_t total = 0;
  for (const auto& pairing : pairings) {
    total = checked_add(total, pairing->rows() * pairing->actual().impl().row_elements());
  }
  std::vector<std::vector<Job>> jobs(ranks);
  unsigned rank = 0;
  std::uint64_t start = 0;
  for (std::size_t i = 0; i < pairings.size(); ++i) {
    const std::uint64_t rows = pairings[i]->rows();
    const std::uint64_t width = pairings[i]->actual().impl().row_elements();
    for (std::uint64_t row = 0; row < rows;) {
      while (ranks::share_of(total, rank, ranks).end <= start + row * width) ++rank;
      const std::uint64_t end =
          std::min(rows, divide_up(ranks::share_of(total, rank, ranks).end - start, width));
      jobs[rank].push_back({i, {row, end}});
      row = end;
    }
    start += rows * width;
  }
  return jobs;
}

std::string do_jobs(std::string_view message, const Execution& execution, DeferredChecks& checks) {
  Packer out;
  for (Unpacker in(message); !in.at_end();) {
    PairOptions options;
    RowRange rows;
    in.get_into(options.tolerance, options.map_cells, rows);
    const Array actual = unpack_array(in);
    const Array expected = unpack_array(in);
    checks.add_share(actual);
    checks.add_share(expected);
    Pairing(actual, expected, options).tally(rows, execution).pack(out);
  }
  return out.take();
}

}  // namespace

Comparison lead_compare(const ArraySet& actual, const ArraySet& expected,
                        const CompareOptions& options, const Ranks& ranks) {
  Matching matching(actual, expected, options);
  std::vector<std::optional<Pairing>> pairings(matching.size());
  os::for_each_file(matching.size(), options.execution, "reading headers",
                    [&](std::size_t i, const Task& task) {
                      const auto [left, right] = matching.open(i, task);
                      pairings[i].emplace(left, right, matching.options(i, {}));
                    });
  const auto jobs = plan_jobs(pairings, ranks.size());
  const std::string own = ranks::scatter(ranks, [&](unsigned rank) {
    Packer out;
    for (const auto [i, rows] : jobs[rank]) {
      const PairOptions chosen = matching.options(i, {});
      const ElementRange needed = pairings[i]->elements_of(rows);
      out.put(chosen.tolerance, chosen.map_cells, rows);
      pairings[i]->actual().impl().pack(out, needed);
      pairings[i]->expected().impl().pack(out, needed);
    }
    return out.take();
  });
  DeferredChecks checks;
  for (const auto& pairing : pairings) {
    if (pairing->rows() == 0) continue;
    checks.add_whole(pairing->actual());
    checks.add_whole(pairing->expected());
  }
  const auto answers = ranks::gather(ranks, do_jobs(own, options.execution, checks));
  checks.settle(ranks, options.execution).require_none();

  for (std::size_t i = 0; i < pairings.size(); ++i) {
    if (pairings[i]->rows() == 0) matching.record(i, pairings[i]->result({}));
  }
  Tally tally;
  for (unsigned rank = 0; rank < ranks.size(); ++rank) {
    Unpacker in(answers[rank]);
    for (const auto [i, rows] : jobs[rank]) {
      tally.merge(Tally::unpack(in));
      if (rows.end < pairings[i]->rows()) continue;
      matching.record(i, pairings[i]->result(std::exchange(tally, {})));
    }
  }
  return matching.finish();
}

void help_compare(const Ranks& ranks, const Execution& execution) {
  DeferredChecks checks;
  ranks::gather(ranks, do_jobs(ranks::scatter(ranks, {}), execution, checks));
  std::ignore = checks.settle(ranks, execution);
}

}  // namespace shardwise
