#include "shardwise/save.hpp"

#include "array/stored.hpp"
#include "base/arithmetic.hpp"
#include "base/os/path.hpp"
#include "formats/manifest.hpp"
#include "formats/sample_meta.hpp"
#include "formats/shard_names.hpp"
#include "storage/file_source.hpp"
#include "verbs/archive_writer.hpp"
#include "verbs/plan.hpp"
#include "verbs/set_writer.hpp"
#include "verbs/shard_writer.hpp"

namespace shardwise {

SaveReport save(const Array& array, const std::string& path, const SaveOptions& options) {
  if (names_one_file(path)) return SetWriter(path, options).write(array);
  require_one_size(options);
  const std::string& folder = path;
  const ArraySpec& spec = array.spec();
  const std::uint64_t count = options.num_shards.value_or(std::max<std::uint64_t>(
      1, std::min(spec.rows(), divide_up(spec.bytes(), options.shard_bytes.value_or(GiB)))));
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

SaveReport save(const ArraySet& set, const std::string& path, const SaveOptions& options) {
  if (set.is_named() || names_one_file(path)) return SetWriter(path, options).write(set);
  SaveReport report = save(set.arrays().front(), path, options);
  report.left_out = set.left_out();
  return report;
}

SaveReport save(const NextArray& next, const std::string& path, const SaveOptions& options) {
  SetWriter writer(path, options);
  // It is never committed, so it goes when this returns, or with the next writer after a crash.
  const os::PendingFile spool(os::join(writer.folder(), ".spool"));
  os::write_new_file(spool.staged(), "");
  os::make_private(spool.staged());
  std::vector<std::pair<std::string, Layout>> waiting;
  std::uint64_t size = 0;
  while (const auto named = next()) {
    const auto& [name, array] = *named;
    write_arrays({&array, 1}, {Slot{spool.staged(), size}}, options.execution, {});
    waiting.emplace_back(name, Layout{{array.spec().dtype}, array.spec().shape});
    waiting.back().second.offset = std::exchange(size, checked_add(size, array.spec().bytes()));
  }
  const auto file = OpenFile(spool.staged(), os::current_folder()).lasting();
  std::vector<std::pair<std::string, Array>> arrays;
  arrays.reserve(waiting.size());
  for (auto& [name, layout] : waiting)
    arrays.emplace_back(std::move(name), stored_array({file, std::move(layout)}));
  return writer.write({std::move(arrays), "the list of pairs"});
}

}  // namespace shardwise
