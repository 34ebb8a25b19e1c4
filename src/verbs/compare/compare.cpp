#include "shardwise/compare.hpp"

#include "verbs/compare/hints/hints.hpp"
#include "verbs/compare/matching.hpp"

namespace shardwise {

Comparison compare(const ArraySet& actual, const ArraySet& expected,
                   const CompareOptions& options) {
  Comparison comparison = Matching(actual, expected, options).run();
  add_hints(actual, expected, options, comparison);
  return comparison;
}

}  // namespace shardwise
