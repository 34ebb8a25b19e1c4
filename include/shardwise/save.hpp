#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "shardwise/array.hpp"
#include "shardwise/execution.hpp"

namespace shardwise {

struct SaveOptions {
  /// By default, one shard for each GiB.
  std::optional<std::uint64_t> num_shards{};
  /// Replace the shards that the folder already has, or hide its other arrays from later loads.
  /// No other file is ever touched.
  bool overwrite = false;
  Execution execution{};
};

struct SaveReport {
  std::vector<ShardInfo> shards;
  std::string digest;
  /// Arrays that are still in the folder, but that loading it will not give.
  std::vector<std::string> hidden{};
};

/// Streams the array into `folder` as `shard_0000.npy`, ... and `_shardwise.json`, laid out so
/// that `map` works. The result appears whole or not at all, and the array may be read from the
/// very folder that it replaces.
SaveReport save(const Array& array, const std::string& folder, const SaveOptions& options = {});

}  // namespace shardwise
