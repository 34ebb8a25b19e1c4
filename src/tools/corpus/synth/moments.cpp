#include "tools/corpus/synth/moments.hpp"

#include <array>
#include <cmath>
#include <cstddef>

namespace shardwise::corpus {
namespace {

template <class Real, class Term>
Real pairwise_sum(std::span<const Real> values, Term term) {
  constexpr std::size_t lanes = 8;
  constexpr std::size_t longest_leaf = 128;
  if (values.size() > longest_leaf) {
    const std::size_t half = values.size() / 2 / lanes * lanes;
    return pairwise_sum(values.first(half), term) + pairwise_sum(values.subspan(half), term);
  }
  Real sum = 0;
  std::size_t i = 0;
  if (values.size() >= lanes) {
    std::array<Real, lanes> r{};
    for (; i < lanes; ++i) r[i] = term(values[i]);
    for (; i + lanes <= values.size(); i += lanes) {
      for (std::size_t j = 0; j < lanes; ++j) r[j] += term(values[i + j]);
    }
    sum = ((r[0] + r[1]) + (r[2] + r[3])) + ((r[4] + r[5]) + (r[6] + r[7]));
  }
  for (; i < values.size(); ++i) sum += term(values[i]);
  return sum;
}

}  // namespace

template <class Real>
Moments<Real> moments(std::span<const Real> values) {
  const auto count = static_cast<Real>(values.size());
  const Real mean = (Real{0} + pairwise_sum(values, [](Real x) { return x; })) / count;
  const Real squares = pairwise_sum(values, [mean](Real x) { return (x - mean) * (x - mean); });
  return {mean, std::sqrt(squares / count)};
}

template Moments<float> moments(std::span<const float>);
template Moments<double> moments(std::span<const double>);

}  // namespace shardwise::corpus
