#pragma once

#include <span>

#include "random/numpy_generator.hpp"

namespace shardwise::ziggurat {

/// Standard normal values, from the same draws and the same arithmetic as NumPy's.
void fill(Pcg64& bits, std::span<float> out);
void fill(Pcg64& bits, std::span<double> out);

}  // namespace shardwise::ziggurat
