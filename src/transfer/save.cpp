#include "shardwise/save.hpp"

#include "core/arithmetic.hpp"
#include "format/manifest.hpp"
#include "format/sample_meta.hpp"
#include "format/shard_names.hpp"
#include "os/path.hpp"
#include "transfer/plan.hpp"
#include "transfer/shard_writer.hpp"

namespace shardwise {
namespace {

/// `_meta.json` is a common name. Only one that describes a sample goes with the old shards.
bool has_sample_meta(const std::string& folder) {
  const std::string path = os::join(folder, sample_meta_name);
  try {
    auto text = os::read_file(path);
    return text && parse_sample_meta(path, std::move(*text)).shape.has_value();
  } catch (const Error& error) {
    if (error.kind() != ErrorKind::invalid) throw;
    return false;
  }
}

}  // namespace

SaveReport save(const Array& array, const std::string& folder, const SaveOptions& options) {
  const ArraySpec& spec = array.spec();
  const std::uint64_t count = options.num_shards.value_or(
      std::max<std::uint64_t>(1, std::min(spec.rows(), divide_up(spec.bytes(), GiB))));
  require_shard_count(count);
  if (spec.shape.empty() && count > 1) fail("a 0-d array has no rows, so it cannot be split.");

  os::Publication publication(folder);
  std::vector<std::string> stale = published_files(folder);
  if (has_sample_meta(folder)) stale.emplace_back(sample_meta_name);
  if (!stale.empty() && !options.overwrite) {
    fail_on(ErrorKind::exists, os::join(folder, stale.front()),
            "exists already.\nTo replace the folder's shards, pass --overwrite (overwrite=True).");
  }

  const auto files = stage_shards(publication, plan_cuts(spec, count, shard_alignment));
  Digester digester(spec);
  write_npy_files(array, files, Headers::mappable, options.execution, &digester);

  Manifest manifest{spec, {}, digester.finish()};
  for (const NpyFile& file : files) {
    manifest.files.push_back({std::string(os::file_name(file.path)), file.rows});
  }
  os::write_new_file(publication.staged(manifest_name), format_manifest(manifest));
  commit_shards(publication, count, manifest_name, std::move(stale), options.execution);

  for (ShardInfo& file : manifest.files) file.name = os::join(folder, file.name);
  return {std::move(manifest.files), std::move(manifest.digest)};
}

}  // namespace shardwise
