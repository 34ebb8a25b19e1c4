#pragma once

#include <span>
#include <string>

#include "tools/corpus/synth/draws.hpp"
#include "tools/corpus/synth/parameters.hpp"

// The two families that need no factorisation. Their draws and their order of operations are
// TinyCast's, so that NumPy's stream gives its rows bit for bit.

namespace shardwise::corpus {

/// These two fill `row`, whose size is the length, and describe it in `formula` if that is given.
/// `Real` is float or double. The arithmetic is double either way.
template <class Real>
void draw_spikes(const Parameters& parameters, Draws& draws, std::span<Real> row,
                 std::string* formula = nullptr);
template <class Real>
void draw_tsi(const Parameters& parameters, Draws& draws, std::span<Real> row,
              std::string* formula = nullptr);

}  // namespace shardwise::corpus
