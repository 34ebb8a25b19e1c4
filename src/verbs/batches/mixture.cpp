#include "verbs/batches/mixture.hpp"

#include <algorithm>
#include <cmath>
#include <set>
#include <utility>

#include "base/arithmetic.hpp"
#include "base/fail.hpp"

namespace shardwise {
namespace {

/// What the largest weight becomes. This is fine enough for 10^12 samples, and coarse enough to
/// hide the last bits, in which 0.3 / 0.7 may differ from 3 / 7.
constexpr double heaviest_weight = 0x1p44;

}  // namespace

Mixture::Mixture(std::span<const double> weights) : sources_(weights.size()) {
  double largest = 0;
  for (const double weight : weights) {
    if (!std::isfinite(weight) || weight < 0)
      fail("weights must be finite and not negative, but one is {}.", weight);
    largest = std::max(largest, weight);
  }
  if (largest == 0) fail("At least one of the weights must be above 0.");

  std::set<std::pair<std::uint64_t, std::size_t>> unjoined;
  for (const double weight : weights) {
    const auto whole = static_cast<std::uint64_t>(std::round(weight / largest * heaviest_weight));
    if (whole > 0) unjoined.emplace(whole, nodes_.size());
    nodes_.push_back({whole});
  }
  while (unjoined.size() > 1) {
    const auto lighter = unjoined.extract(unjoined.begin()).value();
    const auto heavier = unjoined.extract(unjoined.begin()).value();
    nodes_.push_back({checked_add(lighter.first, heavier.first), lighter.second, heavier.second});
    unjoined.emplace(nodes_.back().weight, nodes_.size() - 1);
  }
  root_ = unjoined.begin()->second;
}

std::uint64_t Mixture::to_lighter(const Node& fork, std::uint64_t samples) const {
  const auto product = static_cast<__uint128_t>(samples) * nodes_[fork.lighter].weight;
  return static_cast<std::uint64_t>((product + fork.weight / 2) / fork.weight);
}

Mixture::Draw Mixture::draw(std::uint64_t sample) const {
  Draw at{root_, sample};
  while (at.source >= sources_) {
    const Node& fork = nodes_[at.source];
    const std::uint64_t before = to_lighter(fork, at.number);
    at = to_lighter(fork, at.number + 1) > before ? Draw{fork.lighter, before}
                                                  : Draw{fork.heavier, at.number - before};
  }
  return at;
}

std::vector<std::uint64_t> Mixture::counts(std::uint64_t samples) const {
  std::vector<std::uint64_t> reaching(nodes_.size());
  reaching[root_] = samples;
  for (std::size_t i = nodes_.size(); i-- > sources_;) {
    reaching[nodes_[i].lighter] = to_lighter(nodes_[i], reaching[i]);
    reaching[nodes_[i].heavier] = reaching[i] - reaching[nodes_[i].lighter];
  }
  reaching.resize(sources_);
  return reaching;
}

}  // namespace shardwise
