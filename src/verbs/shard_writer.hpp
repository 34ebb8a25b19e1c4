#pragma once

#include <cstdint>
#include <functional>
#include <span>
#include <string>
#include <vector>
#include "base/os/publication.hpp"
#include "formats/shard_names.hpp"
#include "shardwise/array.hpp"
#include "shardwise/execution.hpp"
#include "verbs/digester.hpp"

namespace shardwise {

struct NpyFile {
  std::string path;
  std::uint64_t rows;
};

enum class Headers {
  as_numpy,
  /// Padded so that each payload's place in its file is its place in the array, modulo
  /// `shard_alignment`.
  mappable,
};

/// Takes the position of an array, and some of its elements with their bytes.
using TileVisitor = std::function<void(std::size_t, ElementRange, std::span<const std::byte>)>;
/// Reads all of the arrays in parallel, in memory that does not grow with the number of threads.
void for_each_tile_to_write(std::span<const Array> arrays, const Execution& execution,
                            const TileVisitor& visit);

/// Streams the array into new .npy files, in parallel, and feeds `digester` if there is one.
/// It may be part of a larger array, in which its first element is at `start`.
void write_npy_files(const Array& array, const std::vector<NpyFile>& files, Headers headers,
                     const Execution& execution, Digester* digester = nullptr,
                     std::uint64_t start = 0);

/// Makes the stage, and gives the paths of `shard_0000.npy` and so on in it.
std::vector<NpyFile> stage_shards(const os::Publication& publication,
                                  const std::vector<std::uint64_t>& rows);

/// The shards and the manifest that a folder has, the key shard first.
std::vector<std::string> published_files(const std::string& folder);

/// Those, and a sample's `_meta.json`: what new shards take the place of.
std::vector<std::string> replaced_files(const std::string& folder);
void refuse_to_replace(const std::string& folder, const std::vector<std::string>& files,
                       bool overwrite);

/// Commits `count` staged shards and the staged `sidecar`, in place of the files in `stale`.
void commit_shards(os::Publication& publication, std::uint64_t count, std::string_view sidecar,
                   std::vector<std::string> stale, const Execution& execution);

/// Whether a file of this name makes its folder a model, a checkpoint or a corpus shard.
bool decides_layout(const std::string& name);

/// The .npy files of `folder` that shards of `spec` would hide from later loads: a numbered series,
/// or what could be rows of the same array. Unless `overwrite` is set, any such file is an error.
/// They are never removed.
std::vector<std::string> find_hidden_arrays(const std::string& folder, const ArraySpec& spec,
                                            bool overwrite);

}  // namespace shardwise
