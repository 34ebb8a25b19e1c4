#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "shardwise/array.hpp"
#include "shardwise/array_set.hpp"
#include "shardwise/digest.hpp"
#include "shardwise/execution.hpp"
#include "shardwise/ranks.hpp"

namespace shardwise {

struct SaveOptions {
  /// By default, `shard_bytes` decides.
  std::optional<std::uint64_t> num_shards{};
  /// Replace the shards that the folder already has, or hide its other arrays from later loads.
  /// No other file is ever touched.
  bool overwrite = false;
  Execution execution{};
  /// By default 1 GiB for an array, and 5 GB for a set. A set's array is never split, so one that
  /// is larger has a file to itself.
  std::optional<std::uint64_t> shard_bytes{};
};

struct SaveReport {
  /// For a set, `rows` counts the arrays in each file.
  std::vector<ShardInfo> shards;
  std::string digest;
  /// Arrays that are still in the folder, but that loading it will not give.
  std::vector<std::string> hidden{};
  /// Empty for one array that is saved as shards.
  std::vector<ArrayInfo> arrays{};
  /// What a set's source holds that was not saved.
  std::vector<LeftOut> left_out{};
  /// A model's other files, such as its config, where they now are.
  std::vector<std::string> copied{};
};

// Each of these streams. The result appears whole or not at all, and may replace the very files
// that it is read from. A path that ends in .safetensors, .npz or .npy is one file.

/// Into a folder as `shard_0000.npy`, ... and `_shardwise.json`, laid out so that `map` works.
SaveReport save(const Array& array, const std::string& path, const SaveOptions& options = {});

/// The same, of the ranks' arrays end to end. Each writes its own rows, into a folder that all see.
/// One with no rows may have any type and shape. `num_shards` counts for each that has some.
SaveReport save(const Array& own_rows, const std::string& folder, const Ranks& ranks,
                const SaveOptions& options = {});

/// Into a folder as Hugging Face lays out a model. If the set was opened from a model, its config,
/// tokenizer and metadata are kept.
SaveReport save(const ArraySet& set, const std::string& path, const SaveOptions& options = {});

/// Gives the next array and its name, or nothing at the end. The array is read before the next
/// call.
using NextArray = std::function<std::optional<std::pair<std::string, Array>>()>;

/// A set whose arrays come one at a time. They wait in a hidden file, since a header needs them
/// all.
SaveReport save(const NextArray& next, const std::string& path, const SaveOptions& options = {});

}  // namespace shardwise
