#pragma once

#include <string>
#include <vector>

#include "shardwise/compare.hpp"

// The sentences of a comparison's report. Each is empty if there is nothing to say.

namespace shardwise::wording {

/// Each tolerance that the arrays were compared with. Those that differ only in `atol`, as they do
/// by default, are one: "rtol=1.3e-06, atol=5e-09 to 1e-05, for 12 arrays".
std::vector<std::string> tolerance_groups(const Comparison& comparison);
/// The same for one array.
std::string tolerance_of(const Comparison& comparison, const ArrayComparison& array);

/// "(3, 4) float32", or both sides' with "against" between if they differ.
std::string specs(const ArrayComparison& array);
/// "the last 2 rows of actual". Only the longer side has rows left out.
std::string rows_left_out(const ArrayComparison& array);
/// Never rounded down to the limit that it exceeds.
std::string noise_ratio(const Comparison& comparison, const ArrayComparison& array);

/// "12 of 4096 elements (0.293%) do not match", or whatever else decided the array's result.
std::string outcome(const Comparison& comparison, const ArrayComparison& array);
/// The tolerance with which it would pass, or why none is offered.
std::string remedy(const Comparison& comparison, const ArrayComparison& array);

}  // namespace shardwise::wording
