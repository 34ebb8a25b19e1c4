#include "verbs/export_npy.hpp"

#include <algorithm>

#include "base/fail.hpp"
#include "base/os/file.hpp"
#include "base/os/path.hpp"
#include "base/scheme.hpp"
#include "base/text.hpp"
#include "formats/corpus/layout.hpp"
#include "formats/model_index.hpp"
#include "formats/open/resolve.hpp"
#include "formats/shard_names.hpp"
#include "verbs/shard_writer.hpp"

namespace shardwise {
namespace {

/// Whether `out` is one of the files that the array is read from, or that describe it.
bool is_part_of(const std::string& out, const Array& array) {
  const std::string_view name = os::file_name(out);
  const bool is_sidecar = name == manifest_name || name == sample_meta_name ||
                          name == corpus::record_file || is_model_index(name);
  return std::ranges::any_of(array.shards(), [&](const ShardInfo& shard) {
    if (is_address(shard.name)) return false;
    const std::string file = os::status(shard.name) ? shard.name : resolve(shard.name).path;
    const bool is_of_one_model =
        has_extension(name, ".safetensors") && has_extension(file, ".safetensors");
    const bool is_companion = is_sidecar || is_of_one_model ||
                              (os::file_name(file) == corpus::payload_file &&
                               std::ranges::count(corpus::shard_files, name) > 0);
    return os::is_same_file(file, out) ||
           (is_companion && os::is_same_file(os::parent(file), os::parent(out)));
  });
}

/// Whether a new file `out` would be read with `source`, a folder or a glob.
bool would_join(const std::string& out, const std::string& source) {
  const std::string name(os::file_name(out));
  if (os::is_same_file(os::parent(out), source))
    return shard_number(name) || !os::status(os::join(source, key_shard_name));
  return os::is_same_file(os::parent(out), os::parent(source)) && !os::status(source) &&
         os::name_matches(std::string(os::file_name(source)), name);
}

}  // namespace

void require_apart(const std::string& path, const std::string& source,
                   const std::function<std::vector<Array>()>& arrays) {
  const auto is_read_from_it = [&](const Array& array) { return is_part_of(path, array); };
  if (would_join(path, source) ||
      (os::status(path) && std::ranges::any_of(arrays(), is_read_from_it)))
    fail_on(path, "is, or would become, part of the source.\nWrite it somewhere else.");
}

std::unique_ptr<os::PendingFile> begin_export(const std::string& path, bool overwrite,
                                              const std::string& source, const OpenOptions& options,
                                              const Ranks& ranks) {
  if (ranks.size() > 1)
    fail("--out writes what one process has read, so it cannot go with several ranks.");
  OpenOptions unselected = options;  // A box knows only of the files that it touches.
  unselected.select.reset();
  require_apart(path, source, [&] { return std::vector{open(source, unselected)}; });
  return std::make_unique<os::PendingFile>(path, os::replace_if(overwrite));
}

void export_npy(const Array& array, os::PendingFile& file, const Execution& execution) {
  write_npy_files(array, {{file.staged(), array.spec().rows()}}, Headers::as_numpy, execution);
  file.commit(execution);
}

}  // namespace shardwise
