#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "shardwise/array.hpp"
#include "shardwise/digest.hpp"
#include "shardwise/execution.hpp"
#include "verbs/shard_writer.hpp"

// Streaming named arrays into new files. Every array's place is known beforehand, so all the files
// are written in one parallel plan.

namespace shardwise {

/// Where an array's first byte goes, in a file that exists.
struct Slot {
  std::string path;
  std::uint64_t offset;
};

/// `observe`, if given, sees each tile, on the worker's thread.
void write_arrays(std::span<const Array> arrays, const std::vector<Slot>& slots,
                  const Execution& execution, const TileVisitor& observe);

/// The arrays of a set that is being saved. Writing them fills in each `digest`.
struct Contents {
  std::vector<Array> arrays;
  std::vector<ArrayInfo> infos;
};

/// A file, and how many of the next arrays it takes.
struct SafetensorsFile {
  std::string path;
  std::size_t count;
};

void write_safetensors(Contents& contents, std::span<const SafetensorsFile> files,
                       std::vector<std::pair<std::string, std::string>> metadata,
                       const Execution& execution);
void write_npz(Contents& contents, const std::string& path, const Execution& execution);
/// There is one array.
void write_npy(Contents& contents, const std::string& path, const Execution& execution);

}  // namespace shardwise
