#include "tools/corpus/shared_rows.hpp"

#include "base/packing.hpp"
#include "ranks/collective.hpp"

namespace shardwise::corpus {
namespace {

RowRange announce(RowRange batch, const Ranks& ranks) {
  return Unpacker(ranks::broadcast(ranks, Packer().put(batch).take())).get<RowRange>();
}

NormalisedRows generate_share(const Recipe& recipe, RowRange batch, const Ranks& ranks,
                              const Execution& execution) {
  const RowRange share = ranks::share_of(batch.size(), ranks.rank(), ranks.size());
  if (share.empty()) return {};
  return normalise(recipe.rows(RowRange{batch.begin + share.begin, batch.begin + share.end}),
                   execution);
}

template <class T>
void append(std::vector<T>& column, Unpacker& in) {
  const auto more = in.get<std::vector<T>>();
  column.insert(column.end(), more.begin(), more.end());
}

}  // namespace

NormalisedRows generate_together(const Recipe& recipe, RowRange batch, const Ranks& ranks,
                                 const Execution& execution) {
  NormalisedRows rows = generate_share(recipe, announce(batch, ranks), ranks, execution);
  const auto shares = ranks::gather(ranks, "");
  rows.payload.reserve(batch.size() * rows.length);
  for (std::size_t rank = 1; rank < shares.size(); ++rank) {
    Unpacker in(shares[rank]);
    append(rows.payload, in);
    append(rows.means, in);
    append(rows.deviations, in);
  }
  return rows;
}

void dismiss_helpers(const Ranks& ranks) { announce({}, ranks); }

void help_generate(const Recipe& recipe, const Ranks& ranks, const Execution& execution) {
  for (RowRange batch; !(batch = announce({}, ranks)).empty();) {
    const NormalisedRows rows = generate_share(recipe, batch, ranks, execution);
    ranks::gather(ranks, Packer().put(rows.payload, rows.means, rows.deviations).take());
  }
}

}  // namespace shardwise::corpus
