#pragma once

#include <string>
#include <vector>

#include "shardwise/array.hpp"

namespace shardwise {

/// `_shardwise.json`: what `save` put in a folder.
struct Manifest {
  ArraySpec spec;
  std::vector<ShardInfo> files;
  std::string digest;
};

std::string format_manifest(const Manifest& manifest);
Manifest parse_manifest(const std::string& path, std::string text);

/// Throws unless the folder's shards are the listed ones. With `allow_gaps`, some may be missing.
/// Returns each one's entry.
std::vector<const ShardInfo*> match_files(const Manifest& manifest, const std::string& folder,
                                          const std::vector<std::string>& names, bool allow_gaps);

/// Throws unless a shard's header is what the manifest leads one to expect.
void require_agreement(const Manifest& manifest, const ShardInfo& entry, const std::string& path,
                       const ArraySpec& found);

}  // namespace shardwise
