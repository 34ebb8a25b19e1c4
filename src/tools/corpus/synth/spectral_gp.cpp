#include "tools/corpus/synth/spectral_gp.hpp"

#include <utility>

namespace shardwise::corpus {

SpectralGp::SpectralGp(GpParameters gp, std::size_t length)
    : gp_(std::move(gp)), length_(length), lag_tables_(gp_.bank.size()) {}

std::vector<double> SpectralGp::draw(const Composition& composition, Draws& draws) const {
  const StationarySampler& sampler = sampler_.get([&] { return StationarySampler(length_); });
  const auto lookup = [&](std::size_t index) {
    return lag_tables_[index].get(
        [&] { return lag_table(gp_.bank[index], length_, sampler.lag_count(), draws); });
  };
  std::vector<GpPart> parts;
  for (Term& term : fold(composition, gp_.bank, lookup)) {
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
