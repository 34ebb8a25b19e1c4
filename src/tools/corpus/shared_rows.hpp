#pragma once

#include "shardwise/ranks.hpp"
#include "shardwise/recipe.hpp"
#include "tools/corpus/normalised.hpp"

// Ranks generate a batch together, and the root alone writes it. So the bytes, the lock and
// resuming are those of one process, and the ranks need no file system in common.

namespace shardwise::corpus {

/// On the root.
NormalisedRows generate_together(const Recipe& recipe, RowRange batch, const Ranks& ranks,
                                 const Execution& execution);
/// On the root, after the last batch.
void dismiss_helpers(const Ranks& ranks);

/// On every other rank, until it is dismissed.
void help_generate(const Recipe& recipe, const Ranks& ranks, const Execution& execution);

}  // namespace shardwise::corpus
