#pragma once

#include <array>
#include <cstdint>
#include <span>

// Arrays of draws in which element i is a function of one Philox block, that of the counter with
// i / 2 added to its first word. Nothing is rejected, so elements can be made in any order, and
// every machine gives the same bits. Frozen bytes depend on them.

namespace shardwise {

struct PhiloxStream {
  std::array<std::uint32_t, 4> counter;
  std::array<std::uint32_t, 2> key;
};

/// These two give draws of location 0 and the given scale.
void fill_normal(const PhiloxStream& stream, double scale, std::span<double> out);
void fill_laplace(const PhiloxStream& stream, double scale, std::span<double> out);

}  // namespace shardwise
