#pragma once

#include <string>
#include <vector>

#include "verbs/compare/hints/name_rules.hpp"
#include "verbs/compare/matching.hpp"

// Why only one side has a name.

namespace shardwise {

/// Rules that give unpaired actual arrays the names of unpaired expected ones. They part no pair,
/// and each new pair agrees in shape, or would after a transposition.
RenameRules find_renaming(const Matching& matching, const Execution& execution);

/// An array that only one side has, with the very bits of one that both have.
struct Tie {
  bool is_in_actual;
  std::string name;
  std::string twin;
};

std::vector<Tie> find_ties(const Matching& matching, const Execution& execution);

}  // namespace shardwise
