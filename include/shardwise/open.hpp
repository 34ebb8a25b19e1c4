#pragma once

#include <cstdint>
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
  /// Read local files through mappings, which makes small reads fast. Truncating a file that is
  /// mapped kills the process.
  bool mmap = false;

  /// Join the files along this axis, and not the first. A negative one counts from the end.
  std::optional<std::int64_t> axis{};
  /// Join them along a new axis, which is `axis` in the result.
  bool stack = false;
  /// Only this part of the joined array, as NumPy indexes it: "0:4,10:26".
  std::optional<std::string> select{};
  /// The files are bare elements of this type, such as "uint16" or the big-endian ">f4".
  std::optional<std::string> raw{};
  /// With `raw`: the shape after the first axis, and how many bytes of each file to skip.
  std::optional<Shape> row_shape{};
  std::optional<std::uint64_t> offset{};
};

/// Whether the options say how the files make one array, so that the source is no set of several.
inline bool describes_one_array(const OpenOptions& options) {
  return options.axis || options.stack || options.select || options.raw || options.row_shape ||
         options.offset;
}

/// Something that a source holds, and that is not read.
struct LeftOut {
  std::string name;
  std::string reason;
};

/// Reads the headers of a source: an .npy file, a folder of shards, a glob, `FILE.npz:KEY` or
/// `FILE.safetensors:KEY`.
Array open(const std::string& source, const OpenOptions& options = {});

/// Joins several sources along the first axis, or as `options` say, in the order given.
Array open_all(const std::vector<std::string>& sources, const OpenOptions& options = {});

}  // namespace shardwise
