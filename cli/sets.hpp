#pragma once

#include <functional>
#include <vector>

#include "command.hpp"
#include "shardwise/array_set.hpp"

// What read, info, digest and reshard do with a set.

namespace shardwise::cli {

/// `others`, and then --only, --ignore, --rename and --transpose.
std::vector<Parameter> selection_parameters(std::vector<Parameter> others);
Selection chosen_selection(const Arguments& arguments);

using Run = std::function<Outcome(const Arguments&, const Execution&)>;

/// Runs `on_array` if SOURCE is one array and no flag chooses by name, and otherwise `on_set`.
Run array_or_set(Run on_array, Run on_set);

Outcome read_set(const Arguments& arguments, const Execution& execution);
Outcome info_of_set(const Arguments& arguments, const Execution& execution);
Outcome digest_set(const Arguments& arguments, const Execution& execution);
Outcome reshard_set(const Arguments& arguments, const Execution& execution);

}  // namespace shardwise::cli
