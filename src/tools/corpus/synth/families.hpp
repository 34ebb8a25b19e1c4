#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <string>

#include "shardwise/recipe.hpp"
#include "tools/corpus/synth/draws.hpp"
#include "tools/corpus/synth/parameters.hpp"

namespace shardwise::corpus {

/// Which family each row belongs to. Any prefix of the rows has the mix, to within a few rows.
class Interleaving {
 public:
  /// Weights by `Family`, with a positive sum.
  explicit Interleaving(const std::array<double, 3>& mix);

  [[nodiscard]] Family family(std::uint64_t row) const;

 private:
  std::array<std::uint64_t, 3> shares_{};
};

template <class Real>
struct Moments {
  Real mean;
  Real deviation;
};

/// NumPy's `mean` and `std` of values that are not empty, bit for bit: pairwise sums, with every
/// step rounded to `Real`. The order is fixed, so the bits are the same everywhere.
template <class Real>
Moments<Real> moments(std::span<const Real> values);

// The two families that need no factorisation. Their draws and their order of operations are
// TinyCast's, so that NumPy's stream gives its rows bit for bit.

/// These two fill `row`, whose size is the length, and describe it in `formula` if that is given.
/// `Real` is float or double. The arithmetic is double either way.
template <class Real>
void draw_spikes(const Parameters& parameters, Draws& draws, std::span<Real> row,
                 std::string* formula = nullptr);
template <class Real>
void draw_tsi(const Parameters& parameters, Draws& draws, std::span<Real> row,
              std::string* formula = nullptr);

}  // namespace shardwise::corpus
