#pragma once

#include "verbs/compare/measure.hpp"

// Where in an array the errors lie.

namespace shardwise {

/// The layout of a map of at most `cells` cells, with none filled in.
ErrorMap plan_map(const Shape& shape, std::uint64_t cells);

/// Notes the block's first mismatch and its worst elements, and draws it if the map has a layout.
/// `start` is the block's position in the array.
void locate_errors(const Rule& rule, const Block& block, const Measured& measured,
                   std::uint64_t start, const ErrorMap& map, Tally& tally);

}  // namespace shardwise
