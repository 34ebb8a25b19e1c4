#pragma once

#include <optional>
#include <string>
#include <vector>

#include "shardwise/compare.hpp"

// The phrases that the terminal report and the page have in common.

namespace shardwise::wording {

/// Three significant digits, or "-".
std::string figure(std::optional<double> value);
/// Three significant digits that are never less than the value, so that they pass as a limit.
std::string at_least(double value);
/// The shortest text that is this value of `dtype`.
std::string value(const Difference::Value& value, const DType& dtype);
/// "[3, 4]"
std::string index(const Shape& index);
/// "(3, 4) float32", or both sides' with "against" between if they differ.
std::string specs(const ArrayComparison& array);
/// "rtol=1.3e-06, atol=1e-05"
std::string tolerance(const Tolerance& tolerance);
/// Each tolerance that these arrays were compared with. Those that differ only in `atol`, as they
/// do by default, are one: "rtol=1.3e-06, atol=5e-09 to 1e-05, for 12 arrays".
std::vector<std::string> tolerances(const std::vector<ArrayComparison>& arrays);
/// "12 of 4096 elements (0.293%) do not match", or the reason why none was compared.
std::string outcome(const ArrayComparison& array);
/// For an array with mismatches: the tolerance with which it passes, or why there is none.
std::string remedy(const ArrayComparison& array);
/// One sentence, to follow PASS or FAIL.
std::string verdict(const Comparison& comparison);

}  // namespace shardwise::wording
