#pragma once

#include <cstdint>
#include <vector>

#include "shardwise/batches.hpp"

namespace shardwise {

/// The samples of all sources, one source after another, as the rows of views.
struct SampleTable {
  /// One for each name of the first source.
  std::vector<Array> columns;
  /// Which rows belong to each source. None is empty.
  std::vector<RowRange> sources;
  /// For each source, its arrays that have checksums, before they were cut into samples.
  std::vector<std::vector<Array>> checked;
};

/// Throws if the sources do not fit together, or if one has no sample.
SampleTable sample_table(const std::vector<ArraySet>& sources, const BatchOptions& options);

}  // namespace shardwise
