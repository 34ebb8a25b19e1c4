#include "verbs/spread.hpp"

#include "array/array_impl.hpp"
#include "array/check.hpp"
#include "array/packed.hpp"
#include "ranks/collective.hpp"
#include "shardwise/views.hpp"
#include "verbs/compare/across_ranks.hpp"
#include "verbs/digester.hpp"

namespace shardwise {

Share divide_rows(const std::optional<Array>& on_root, const Ranks& ranks) {
  const auto rows_of = [&](const Array& array, unsigned rank) {
    return ranks::share_of(array.spec().rows(), rank, ranks.size());
  };
  const std::string message = ranks::scatter(ranks, [&](unsigned rank) {
    Packer out;
    const RowRange rows = rows_of(*on_root, rank);
    const std::uint64_t width = on_root->impl().row_elements();
    if (rank > 0) on_root->impl().pack(out, {rows.begin * width, rows.end * width});
    return out.take();
  });
  Unpacker in(message);
  const Array whole = on_root ? *on_root : unpack_array(in);
  const ArraySpec& spec = whole.spec();
  const RowRange rows = rows_of(whole, ranks.rank());
  // The one element of a 0-d array goes to the root.
  Share share{spec,
              rows,
              rows.size() == spec.rows() ? whole
              : spec.shape.empty()       ? view(nullptr, {spec.dtype, {0}})
                                         : slice(whole, rows),
              {}};
  if (on_root) {
    share.checks.add_whole(whole);
  } else {
    share.checks.add_share(share.tile);
  }
  return share;
}

std::string digest_shares(const Share& share, const Array& tile, const Ranks& ranks,
                          const Execution& execution) {
  Digester digester(share.whole);
  digester.add_array(tile, share.rows.begin * share.whole.row_elements(), execution);
  const auto parts = ranks::gather(ranks, ranks::is_root(ranks) ? "" : digester.pack());
  for (std::size_t rank = 1; rank < parts.size(); ++rank) digester.merge(parts[rank]);
  return ranks::is_root(ranks) ? digester.finish() : "";
}

namespace {

OpenOptions divided(const Ranks& ranks, OpenOptions options) {
  options.execution = ranks::divided(ranks, options.execution);
  return options;
}

std::optional<Array> array_of(const std::optional<Dataset>& dataset) {
  return dataset ? std::optional(dataset->array) : std::nullopt;
}

}  // namespace

DeviceTile load_tile(const std::vector<std::string>& sources, const Ranks& ranks,
                     const OpenOptions& options, const Device& device) {
  std::optional<DeviceTile> tile;
  ranks::together(ranks, [&] {
    const OpenOptions own = divided(ranks, options);
    const Share share = divide_rows(array_of(open_on_root(sources, own, {}, ranks)), ranks);
    tile = {share.rows.begin, load(share.tile, device, own.execution)};
    share.checks.settle(ranks, own.execution).require_none();
  });
  return std::move(*tile);
}

std::optional<DigestReport> digest_source(const std::string& source, const OpenOptions& options,
                                          const Ranks& ranks) {
  std::optional<DigestReport> report;
  ranks::together(ranks, [&] {
    const OpenOptions own = divided(ranks, options);
    const auto dataset = open_on_root({source}, own, {}, ranks);
    const Share share = divide_rows(array_of(dataset), ranks);
    const std::string digest = digest_shares(share, share.tile, ranks, own.execution);
    const auto found = share.checks.settle(ranks, own.execution);
    if (!dataset) return;
    report = {share.whole, digest, std::nullopt, dataset->left_out};
    if (!found.complaints.empty()) {
      report->damage = found.summary() + "\n" + std::string(way_past_damage);
    } else if (const auto how = disagreement_with_record(*dataset, digest)) {
      report->damage = *how + '.';
    }
  });
  return report;
}

std::optional<Comparison> compare_sources(const std::string& actual, const std::string& expected,
                                          const std::optional<std::string>& baseline,
                                          const OpenOptions& opening, const CompareOptions& options,
                                          const Ranks& ranks) {
  std::optional<Comparison> comparison;
  ranks::together(ranks, [&] {
    std::vector sources{actual, expected};
    if (baseline) sources.push_back(*baseline);
    require_same_view(sources, ranks);
    CompareOptions own = options;
    own.execution = ranks::divided(ranks, options.execution);
    if (!ranks::is_root(ranks)) {
      help_compare(baseline.has_value(), ranks, own.execution);
      return;
    }
    const ArraySet left = open_set(actual, divided(ranks, opening));
    const ArraySet right = open_set(expected, divided(ranks, opening));
    if (baseline) own.baseline = open_set(*baseline, divided(ranks, opening));
    comparison =
        ranks.size() == 1 ? compare(left, right, own) : lead_compare(left, right, own, ranks);
  });
  return comparison;
}

}  // namespace shardwise
