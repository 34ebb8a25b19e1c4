#include "tools/corpus/synth/spectral_gp.hpp"

#include <algorithm>
#include <span>
#include <utility>

namespace shardwise::corpus {

SpectralGp::SpectralGp(GpParameters gp, std::size_t length)
    : gp_(std::move(gp)), bank_past_zero_(gp_.bank), length_(length), lag_tables_(gp_.bank.size()) {
  for (Kernel& kernel : bank_past_zero_) {
    if (kernel.kind == KernelKind::white) kernel.parameter = 0;
  }
}

/// What `fold` gives. It copies every table that it meets, so it is given a block of lags at a
/// time: the copies then stay in the cache, and are too small for malloc to return to the system.
std::vector<Term> SpectralGp::fold_in_blocks(const Composition& composition, std::size_t count,
                                             const Draws& functions) const {
  constexpr std::size_t block_size = 1024;
  std::size_t first = 0;
  const LagLookup lookup = [&](std::size_t index) {
    const std::span<const double> table = lag_tables_[index].get(
        [&] { return lag_table(gp_.bank[index], length_, count, functions); });
    return table.subspan(first, std::min(block_size, count - first));
  };
  std::vector<Term> terms = fold(composition, gp_.bank, lookup);
  for (Term& term : terms) {
    if (term.needs_recursion()) term.lags.reserve(count);
  }
  for (first = block_size; first < count; first += block_size) {
    const std::vector<Term> block = fold(composition, bank_past_zero_, lookup);
    for (std::size_t m = 0; m < terms.size(); ++m) {
      terms[m].lags.insert(terms[m].lags.end(), block[m].lags.begin(), block[m].lags.end());
    }
  }
  return terms;
}

std::vector<double> SpectralGp::draw(const Composition& composition, Draws& draws) const {
  const StationarySampler& sampler = sampler_.get([&] { return StationarySampler(length_); });
  std::vector<GpPart> parts;
  for (Term& term : fold_in_blocks(composition, sampler.lag_count(), draws)) {
    const double jitter = parts.empty() ? gp_.jitter : 0;
    if (term.needs_recursion() && term.lags[0] != 0) {
      term.lags[0] += jitter;
      parts.push_back({.x = sampler.draw(term.lags, draws)});
    } else {
      parts.push_back({.x = draw_level_and_noise(term, jitter, length_, draws)});
    }
  }
  return assemble(std::move(parts), composition.trend);
}

}  // namespace shardwise::corpus
