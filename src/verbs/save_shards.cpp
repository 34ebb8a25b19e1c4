// An array as a folder of shards. One process is the case of one rank.

#include <algorithm>
#include <iterator>
#include <optional>

#include "base/arithmetic.hpp"
#include "base/os/path.hpp"
#include "base/packing.hpp"
#include "base/scheme.hpp"
#include "base/text.hpp"
#include "formats/manifest.hpp"
#include "formats/shard_names.hpp"
#include "ranks/collective.hpp"
#include "shardwise/save.hpp"
#include "verbs/archive_writer.hpp"
#include "verbs/plan.hpp"
#include "verbs/set_writer.hpp"
#include "verbs/shard_writer.hpp"
#include "verbs/writer/finish.hpp"

namespace shardwise {
namespace {

using ShardRange = Range<struct ShardTag>;

struct ShardPlan {
  ArraySpec whole{Scalar::boolean, {}};
  /// Of each shard.
  std::vector<std::uint64_t> rows{};
  /// Each rank's first shard, and then the number of shards.
  std::vector<std::uint64_t> firsts{0};
};

ArraySpec joined_spec(const std::vector<ArraySpec>& parts) {
  if (parts.size() == 1) return parts.front();
  const auto model = std::ranges::find_if(parts, &ArraySpec::rows);
  ArraySpec whole = model == parts.end() ? parts.front() : *model;
  std::uint64_t rows = 0;
  for (std::size_t rank = 0; rank < parts.size(); ++rank) {
    const ArraySpec& part = parts[rank];
    if (part.shape.empty()) fail("rank {} has a 0-d array, which has no rows.", rank);
    whole.shape.front() = part.rows();
    if (part.rows() > 0 && part != whole) {
      fail(
          "rank {} has {} of shape {}, but rank {} has {} of shape {}.\nAll must agree in their "
          "type, and after the first axis.",
          rank, part.dtype.name(), format_shape(part.shape), model - parts.begin(),
          model->dtype.name(), format_shape(model->shape));
    }
    rows = checked_add(rows, part.rows());
  }
  whole.shape.front() = rows;
  return whole;
}

ShardPlan plan_shards(const std::vector<ArraySpec>& parts, const SaveOptions& options) {
  require_one_size(options);
  ShardPlan plan{joined_spec(parts)};
  for (const ArraySpec& part : parts) {
    // An array with no rows at all still gets a shard.
    if (part.rows() > 0 || (plan.whole.rows() == 0 && &part == parts.data())) {
      const std::uint64_t count = options.num_shards.value_or(std::max<std::uint64_t>(
          1, std::min(part.rows(), divide_up(part.bytes(), options.shard_bytes.value_or(GiB)))));
      require_shard_count(count);
      require_shard_count(plan.rows.size() + count);
      if (part.shape.empty() && count > 1) fail("a 0-d array has no rows, so it cannot be split.");
      std::ranges::copy(plan_cuts(part, count, shard_alignment), std::back_inserter(plan.rows));
    }
    plan.firsts.push_back(plan.rows.size());
  }
  return plan;
}

/// What the root holds from before the first rank writes until after the last has stopped.
struct ShardFolder {
  ShardFolder(const std::string& folder, const ArraySpec& spec, const SaveOptions& options)
      : publication(folder, os::Publication::Unclosed::allow) {
    finish_writing(publication, options.execution);
    stale = replaced_files(folder);
    refuse_to_replace(folder, stale, options.overwrite);
    hidden = find_hidden_arrays(folder, spec, options.overwrite);
    std::ranges::move(find_hidden_names(folder, options.overwrite), std::back_inserter(hidden));
    publication.begin();
  }

  os::Publication publication;
  std::vector<std::string> stale;
  std::vector<std::string> hidden;
};

/// Empty if there is none, or it is damaged, as one that is being replaced may be.
std::optional<Manifest> sound_manifest_in(const std::string& folder) {
  try {
    return manifest_in(folder);
  } catch (const Error& error) {
    if (error.kind() != ErrorKind::invalid) throw;
    return std::nullopt;
  }
}

/// Rows that are resharded or cast keep a `Writer`'s state, or its job would add them again. A
/// named array that is replaced by as many rows stays one of its group.
void keep_state(Manifest& manifest, const Array& array, const std::string& folder) {
  const auto has_as_many_rows = [&](const std::optional<Manifest>& other) {
    return other && other->spec.rows() == manifest.spec.rows();
  };
  if (auto old = sound_manifest_in(folder);
      has_as_many_rows(old) && (!old->array_name.empty() || old->digest == manifest.digest)) {
    manifest.state = std::move(old->state);
    manifest.array_name = std::move(old->array_name);
    return;
  }
  const std::vector<ShardInfo> files = array.impl().shards();
  if (files.empty() || is_address(files.front().name)) return;
  auto source = sound_manifest_in(os::parent(files.front().name));
  if (has_as_many_rows(source) && source->find(os::file_name(files.front().name)))
    manifest.state = std::move(source->state);
}

void write_own_shards(const Array& array, const Manifest& manifest, ShardRange own,
                      const std::string& stage, const Ranks& ranks, const Execution& execution,
                      Digester& digester) {
  if (own.empty()) return;
  if (!ranks::is_root(ranks) && !os::status(stage)) {
    fail_on(ErrorKind::not_found, os::parent(stage),
            "is not the folder that rank 0 sees.\nAll ranks must write to one that they share.");
  }
  std::vector<NpyFile> files;
  for (std::uint64_t i = own.begin; i < own.end; ++i)
    files.push_back({os::join(stage, manifest.files[i].name), manifest.files[i].rows});
  const std::size_t itemsize = std::max<std::size_t>(1, manifest.spec.dtype.itemsize());
  write_npy_files(array, files, Headers::mappable, execution, &digester,
                  manifest.cuts[own.begin] / itemsize);
  if (ranks::is_root(ranks)) return;
  // The root's sync does not reach what another machine has cached.
  for (const NpyFile& file : files) os::File::open_for_writing(file.path).sync();
}

}  // namespace

SaveReport save(const Array& own_rows, const std::string& folder, const Ranks& ranks,
                const SaveOptions& options) {
  std::optional<ShardFolder> destination;
  SaveReport report;
  ranks::together(ranks, [&] {
    if (names_one_file(folder))
      fail_on(folder, "is the name of a file, and ranks write a folder.\nEnd it with a slash.");
    std::vector<ArraySpec> parts;
    for (const std::string& packed : ranks::gather(ranks, Packer().put(own_rows.spec()).take()))
      parts.push_back(Unpacker(packed).get<ArraySpec>());
    ShardPlan plan;
    if (ranks::is_root(ranks)) {
      plan = plan_shards(parts, options);
      report.hidden = destination.emplace(folder, plan.whole, options).hidden;
    }
    const std::string message = ranks::broadcast(
        ranks, Packer().put(plan.whole, plan.rows, plan.firsts, report.hidden).take());
    Unpacker(message).get_into(plan.whole, plan.rows, plan.firsts, report.hidden);

    Manifest manifest{os::join(folder, manifest_name), plan.whole};
    for (const std::uint64_t rows : plan.rows)
      manifest.files.push_back({shard_name(manifest.files.size()), rows});
    manifest.cuts = cuts_of(plan.whole, manifest.files);
    Digester digester(plan.whole, manifest.cuts);
    write_own_shards(own_rows, manifest, {plan.firsts[ranks.rank()], plan.firsts[ranks.rank() + 1]},
                     os::join(folder, os::stage_name), ranks,
                     ranks::divided(ranks, options.execution), digester);
    const auto sums = ranks::gather(ranks, ranks::is_root(ranks) ? "" : digester.pack());
    if (destination) {
      for (std::size_t rank = 1; rank < sums.size(); ++rank) digester.merge(sums[rank]);
      manifest.digest = digester.finish();
      manifest.checksums = digester.checksums();
      keep_state(manifest, own_rows, folder);
      os::Publication& publication = destination->publication;
      os::write_new_file(publication.staged(manifest_name), format_manifest(manifest));
      commit_shards(publication, manifest.files.size(), manifest_name,
                    std::move(destination->stale), options.execution);
      destination.reset();  // Any rank may write there again as soon as it returns.
    }
    report.digest = ranks::broadcast(ranks, manifest.digest);
    report.shards = std::move(manifest.files);
  });
  for (ShardInfo& file : report.shards) file.name = os::join(folder, file.name);
  return report;
}

}  // namespace shardwise
