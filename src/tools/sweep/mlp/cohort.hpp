#pragma once

#include "tools/sweep/cohort.hpp"
#include "tools/sweep/mlp/experiment.hpp"

namespace shardwise::mlp {

/// `executable` is the shardwise command, and `workers` the number of threads in each sample.
sweep::Cohort make_cohort(const Experiment& experiment, std::string executable, unsigned workers);

}  // namespace shardwise::mlp
