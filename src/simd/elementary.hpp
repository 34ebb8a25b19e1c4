#pragma once

#include <span>

// Elementary functions made of +, -, *, / and integer operations in a fixed order. Unlike the C
// library's, they give the same bits on every machine. Each works in place, to within 2 units in
// the last place. Frozen bytes depend on every rounding in them.

namespace shardwise::simd {

/// Below -708 the result is 0, so it is never subnormal.
void exp(std::span<double> values);
void log(std::span<double> values);
/// Beyond 2**27 in magnitude, where the argument could not be reduced exactly, the result is NaN.
void sin(std::span<double> values);

}  // namespace shardwise::simd
