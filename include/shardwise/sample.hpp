#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "shardwise/device_array.hpp"
#include "shardwise/execution.hpp"
#include "shardwise/open.hpp"
#include "shardwise/ranks.hpp"

// Seeded sample data, for proving that a machine or a file system loads shards correctly: the
// `write`, `read` and `clean` commands.

namespace shardwise {

struct WriteOptions {
  Shape shape{4'000'000, 8};
  DType dtype = Scalar::float32;  ///< float32 or float64
  std::uint64_t num_shards = 4;
  /// In decimal, since NumPy's seeds may be of any size.
  std::string seed = "0";
  Execution execution{};
  /// Replace shards that are not a sample, or hide the folder's other arrays from later loads.
  bool overwrite = false;
};

struct WriteReport {
  std::vector<std::uint64_t> per_shard_rows;
  /// As in `SaveReport`.
  std::vector<std::string> hidden{};
};

/// Writes NumPy's `default_rng(seed).standard_normal(shape, dtype)` as uneven shards, with the seed
/// in `_meta.json`. An earlier sample in the folder is replaced, whole or not at all.
WriteReport write_sample(const std::string& folder, const WriteOptions& options = {});

struct ReadOptions {
  OpenOptions open{};
  /// As in a Python slice: a negative bound counts from the end, and both are clipped.
  std::optional<std::int64_t> first_row{};
  std::optional<std::int64_t> end_row{};
  /// Overrides the seed in `_meta.json`.
  std::optional<std::string> seed{};
  bool verify = true;
  /// Where to load. What is verified is what the device then holds.
  Device device{};
  /// Each loads and checks its own rows, and all get the same verdict.
  Ranks ranks{};
};

struct ReadReport {
  /// This rank's rows.
  DeviceArray array;
  std::uint64_t shards = 0;
  /// For the headers and the load, without the verification.
  double seconds = 0;
  /// Empty when nothing was checked.
  std::optional<bool> verified{};
  /// What the data was checked against and what differed, or why it was not checked.
  std::string verification{};
  std::vector<std::string> warnings{};
  /// Of all the ranks' rows together.
  Shape shape{};
  std::vector<std::uint64_t> rank_rows{};
  /// What lies beside the array and was not read. Only the first rank has it.
  std::vector<LeftOut> left_out{};
};

/// Loads a source and checks it: against the sample of the seed, or else against the checksums that
/// `save` recorded. Damage is a result here, and not an error.
ReadReport read_verified(const std::string& source, const ReadOptions& options = {});
/// With several ranks, `settings.threads` is for each.
ReadReport read_verified(const std::string& source, const ReadOptions& options,
                         const LoadSettings& settings);

struct CleanReport {
  std::uint64_t files_removed = 0;
  bool folder_removed = false;
};

/// Removes `shard_N.npy`, `_meta.json` and `_shardwise.json`, and then the folder if it is empty.
/// Unless `force` is set, it refuses shards that are not a sample.
CleanReport clean(const std::string& folder, bool force = false);

}  // namespace shardwise
