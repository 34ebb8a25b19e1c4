#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/json.hpp"
#include "tools/sweep/cohort.hpp"

namespace shardwise::sweep {

/// All that makes a cohort what it is, with hashes for its secrets. `inputs` has the digest of each
/// by its path.
Json describe_cohort(const Cohort& cohort, const std::string& executable_digest,
                     Json::Object inputs);

/// Whether it is of format 1, which held secrets as they are. Throws unless it has a known format.
bool is_unconcealed(const Json& manifest);

/// The first thing in which a stored manifest differs from the cohort's, as a clause.
std::optional<std::string> first_change(const Json& stored, const Json& now, const Cohort& cohort);

/// In their order.
std::vector<std::string> case_names(const Json& manifest);

Json protocol_json(const Protocol& protocol);

}  // namespace shardwise::sweep
