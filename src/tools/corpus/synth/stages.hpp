#pragma once

#include <vector>

#include "tools/corpus/synth/families/row.hpp"

namespace shardwise::corpus {

/// The keys of [stages], with no stage turned on.
std::vector<Setting> stage_settings();

/// Changes a row of any family as the measuring of a real series would.
void observe(const Row& row);

/// Counts end here, so that float16 holds their distance from any whole mean exactly.
inline constexpr double largest_count = 2048;

}  // namespace shardwise::corpus
