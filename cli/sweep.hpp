#pragma once

#include <functional>
#include <map>

#include "command.hpp"
#include "tools/sweep/engine.hpp"

// What the three sweep commands share.

namespace shardwise::cli {

/// `own`, and then the flags that every sweep has.
std::vector<Parameter> sweep_parameters(std::vector<Parameter> own);

/// What --set gives. Of a repeated key the last counts.
std::map<std::string, std::string> settings_of(const Arguments& arguments);

/// Lists the cohort or runs it, under the flags.
Outcome sweep_outcome(sweep::Cohort cohort, const Arguments& arguments, const Execution& execution,
                      std::function<void(sweep::Report&)> on_conclusion = {});

}  // namespace shardwise::cli
