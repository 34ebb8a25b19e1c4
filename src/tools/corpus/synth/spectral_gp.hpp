#pragma once

#include <cstddef>
#include <vector>

#include "tools/corpus/synth/draws.hpp"
#include "tools/corpus/synth/gp.hpp"
#include "tools/corpus/synth/lazy_table.hpp"
#include "tools/corpus/synth/parameters.hpp"
#include "tools/corpus/synth/stationary_sampler.hpp"

namespace shardwise::corpus {

/// The gp rows of version 2, in O(L log L) time. Threads may share one, and it survives a fork.
class SpectralGp {
 public:
  /// Cheap: each table is made when a row first needs it.
  SpectralGp(GpParameters gp, std::size_t length);

  /// The whole row, with jitter and trend.
  [[nodiscard]] std::vector<double> draw(const Composition& composition, Draws& draws) const;

 private:
  [[nodiscard]] std::vector<Term> fold_in_blocks(const Composition& composition, std::size_t count,
                                                 const Draws& functions) const;

  GpParameters gp_;
  /// The bank for lags that do not start at 0, where its white kernels vanish.
  std::vector<Kernel> bank_past_zero_;
  std::size_t length_;
  Lazy<StationarySampler> sampler_;
  std::vector<LazyTable> lag_tables_;
};

}  // namespace shardwise::corpus
