#include "verbs/compare/across_ranks.hpp"

#include <deque>

#include "array/array_impl.hpp"
#include "array/packed.hpp"
#include "base/arithmetic.hpp"
#include "ranks/collective.hpp"
#include "verbs/compare/hints/hints.hpp"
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
std::vector<std::vector<Job>> plan_jobs(std::span<const std::optional<Pairing>> pairings,
                                        unsigned ranks) {
  std::uint64_t total = 0;
  for (const auto& pairing : pairings) {
    if (!pairing) continue;
    total = checked_add(total, pairing->rows() * pairing->actual().impl().row_elements());
  }
  std::vector<std::vector<Job>> jobs(ranks);
  unsigned rank = 0;
  std::uint64_t start = 0;
  for (std::size_t i = 0; i < pairings.size(); ++i) {
    if (!pairings[i]) continue;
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
  std::deque<Pairing> pairings;
  std::vector<PairedRows> parts;
  for (Unpacker in(message); !in.at_end();) {
    PairOptions options;
    RowRange rows;
    in.get_into(options.tolerance, options.map_cells, rows);
    const Array actual = unpack_array(in);
    const Array expected = unpack_array(in);
    checks.add_share(actual);
    checks.add_share(expected);
    parts.push_back({&pairings.emplace_back(actual, expected, options), rows});
  }
  std::vector<Packer> tallies(parts.size());
  tally_all(parts, execution, [&](std::size_t i, const Tally& tally) { tally.pack(tallies[i]); });
  std::string answer;
  for (Packer& tally : tallies) answer += tally.take();
  return answer;
}

void lead_round(std::span<std::optional<Pairing>> pairings, std::span<const PairOptions> options,
                const RecordResult& record, const Ranks& ranks, const Execution& execution) {
  const auto jobs = plan_jobs(pairings, ranks.size());
  const std::string own = ranks::scatter(ranks, [&](unsigned rank) {
    Packer out;
    for (const auto [i, rows] : jobs[rank]) {
      const ElementRange needed = pairings[i]->elements_of(rows);
      out.put(options[i].tolerance, options[i].map_cells, rows);
      pairings[i]->actual().impl().pack(out, needed);
      pairings[i]->expected().impl().pack(out, needed);
    }
    return out.take();
  });
  DeferredChecks checks;
  for (const auto& pairing : pairings) {
    if (!pairing || pairing->rows() == 0) continue;
    checks.add_whole(pairing->actual());
    checks.add_whole(pairing->expected());
  }
  const auto answers = ranks::gather(ranks, do_jobs(own, execution, checks));
  checks.settle(ranks, execution).require_none();

  Tally tally;
  for (unsigned rank = 0; rank < ranks.size(); ++rank) {
    Unpacker in(answers[rank]);
    for (const auto [i, rows] : jobs[rank]) {
      tally.merge(Tally::unpack(in));
      if (rows.end < pairings[i]->rows()) continue;
      auto result = pairings[i]->conclude(std::exchange(tally, {}));
      if (!result) continue;
      record(i, std::move(*result));
      pairings[i].reset();
    }
  }
  // What is left has no rows, or must be read again with a lower `atol`.
  compare_all(pairings, execution, record);
}

}  // namespace

Comparison lead_compare(const ArraySet& actual, const ArraySet& expected,
                        const CompareOptions& options, const Ranks& ranks) {
  const auto on_ranks = [&](std::span<std::optional<Pairing>> pairings,
                            std::span<const PairOptions> each, const RecordResult& record) {
    lead_round(pairings, each, record, ranks, options.execution);
  };
  Comparison comparison = Matching(actual, expected, options).run(on_ranks);
  add_hints(actual, expected, options, comparison);
  return comparison;
}

void help_compare(bool has_baseline, const Ranks& ranks, const Execution& execution) {
  for (int round = Matching::rounds(has_baseline); round > 0; --round) {
    DeferredChecks checks;
    ranks::gather(ranks, do_jobs(ranks::scatter(ranks, {}), execution, checks));
    std::ignore = checks.settle(ranks, execution);
  }
}

}  // namespace shardwise
