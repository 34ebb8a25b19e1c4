#pragma once

#include "shardwise/compare.hpp"
#include "shardwise/ranks.hpp"

namespace shardwise {

/// On the root: lays all the arrays end to end, gives each rank an equal length, and merges what
/// they find into the very report that one process would give.
Comparison lead_compare(const ArraySet& actual, const ArraySet& expected,
                        const CompareOptions& options, const Ranks& ranks);

/// On every other rank, meanwhile.
void help_compare(bool has_baseline, const Ranks& ranks, const Execution& execution);

}  // namespace shardwise
