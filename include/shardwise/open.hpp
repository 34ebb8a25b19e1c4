#pragma once

#include <optional>
#include <string>
#include <vector>

#include "shardwise/array.hpp"
#include "shardwise/execution.hpp"

namespace shardwise {

struct OpenOptions {
  /// Cast to this type. Shards may then differ in their numeric types.
  std::optional<DType> dtype{};
  /// What data saved as void really is, such as bfloat16.
  std::optional<DType> stored_as{};
  /// Accept a numbered series of files that has holes.
  bool allow_gaps = false;
  Execution execution{};
  /// Test the checksum of each saved shard whenever all of it is read.
  bool verify = true;
  /// Let `dtype` wrap integers and overflow floats, as NumPy's `astype` does.
  bool allow_overflow = false;
};

/// Something that a source holds, and that is not read.
struct LeftOut {
  std::string name;
  std::string reason;
};

/// Reads the headers of a source: an .npy file, a folder of shards, a glob, `FILE.npz:KEY` or
/// `FILE.safetensors:KEY`.
Array open(const std::string& source, const OpenOptions& options = {});

/// Joins several sources along the first axis, in the order given.
Array open_all(const std::vector<std::string>& sources, const OpenOptions& options = {});

}  // namespace shardwise
