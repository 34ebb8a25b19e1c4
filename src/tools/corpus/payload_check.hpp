#pragma once

#include <cstdint>
#include <functional>

#include "formats/corpus/stored_shard.hpp"
#include "tools/corpus/findings.hpp"
#include "tools/corpus/record.hpp"

namespace shardwise::corpus {

/// Positions in a shard, ascending.
struct Selection {
  std::uint64_t count;
  std::function<std::uint64_t(std::uint64_t)> at;
};

/// Whether the shard was cut short by a builder that does not say which rows it dropped.
bool is_unrecorded_prefix(const StoredShard& shard, const ShardRecord& record);

/// Regenerates the selected rows of an undamaged shard, and compares their values, means and
/// deviations. Only those rows' bytes are read.
void check_payload(const StoredShard& shard, const ShardRecord& record, const Selection& selection,
                   const VerifyOptions& options, Findings& findings);

}  // namespace shardwise::corpus
