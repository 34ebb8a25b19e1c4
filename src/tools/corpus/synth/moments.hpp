#pragma once

#include <span>

namespace shardwise::corpus {

template <class Real>
struct Moments {
  Real mean;
  Real deviation;
};

/// NumPy's `mean` and `std` of values that are not empty, bit for bit: pairwise sums, with every
/// step rounded to `Real`. The order is fixed, so the bits are the same everywhere.
template <class Real>
Moments<Real> moments(std::span<const Real> values);

}  // namespace shardwise::corpus
