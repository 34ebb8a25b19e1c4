#include "shardwise/save.hpp"

#include "base/arithmetic.hpp"
#include "base/os/path.hpp"
#include "formats/manifest.hpp"
#include "formats/sample_meta.hpp"
#include "formats/shard_names.hpp"
#include "verbs/plan.hpp"
#include "verbs/shard_writer.hpp"

namespace shardwise {

SaveReport save(const Array& array, const std::string& folder, const SaveOptions& options) {
  const ArraySpec& spec = array.spec();
  const std::uint64_t count = options.num_shards.value_or(
      std::max<std::uint64_t>(1, std::min(spec.rows(), divide_up(spec.bytes(), GiB))));
  require_shard_count(count);
  if (spec.shape.empty() && count > 1) fail("a 0-d array has no rows, so it cannot be split.");

  os::Publication publication(folder);
  std::vector<std::string> stale = published_files(folder);
  if (!stale.empty() && meta_owner(folder) == MetaOwner::sample)
    stale.emplace_back(sample_meta_name);
  if (!stale.empty() && !options.overwrite) {
    fail_on(ErrorKind::exists, os::join(folder, stale.front()),
            "exists already.\nTo replace the folder's shards, pass --overwrite (overwrite=True).");
  }
  auto hidden = find_hidden_arrays(folder, spec, options.overwrite);

  const auto files = stage_shards(publication, plan_cuts(spec, count, shard_alignment));
  Manifest manifest{os::join(folder, manifest_name), spec};
  for (const NpyFile& file : files) {
    manifest.files.push_back({std::string(os::file_name(file.path)), file.rows});
  }
  Digester digester(spec, cuts_of(spec, manifest.files));
  write_npy_files(array, files, Headers::mappable, options.execution, &digester);
  manifest.digest = digester.finish();
  manifest.checksums = digester.checksums();
  os::write_new_file(publication.staged(manifest_name), format_manifest(manifest));
  commit_shards(publication, count, manifest_name, std::move(stale), options.execution);

  for (ShardInfo& file : manifest.files) file.name = os::join(folder, file.name);
  return {std::move(manifest.files), std::move(manifest.digest), std::move(hidden)};
}

}  // namespace shardwise
