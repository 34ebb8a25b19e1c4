#include <algorithm>
#include <cstring>
#include <numeric>

#include "base/fail.hpp"
#include "base/os/path.hpp"
#include "base/scheme.hpp"
#include "base/text.hpp"
#include "formats/npy.hpp"
#include "formats/place.hpp"
#include "formats/sample_meta.hpp"
#include "formats/shard_names.hpp"
#include "random/numpy_generator.hpp"
#include "shardwise/sample.hpp"
#include "tools/selftest/normals.hpp"
#include "verbs/shard_writer.hpp"

namespace shardwise {
namespace {

/// Cuts at distinct random rows, drawn as cuPyNumeric's example draws them.
std::vector<std::uint64_t> uneven_rows(std::uint64_t rows, std::uint64_t shards,
                                       const std::string& seed) {
  std::vector<std::uint64_t> ends;
  if (shards > 1) {
    ends = NumpyGenerator(seed_words(seed)).choice_without_replacement(rows - 1, shards - 1);
  }
  std::ranges::sort(ends);
  for (std::uint64_t& end : ends) ++end;
  ends.push_back(rows);
  std::adjacent_difference(ends.begin(), ends.end(), ends.begin());
  return ends;
}

std::vector<std::string> our_files(const std::string& folder) {
  auto names = published_files(folder);
  if (meta_owner(folder) == MetaOwner::sample) names.emplace_back(sample_meta_name);
  return names;
}

/// One of the first few is enough, so that a sample that was damaged is still one.
bool begins_as_sample(const Array& shard, const SampleMeta& meta, const ArraySpec& whole) {
  const std::size_t itemsize = whole.dtype.itemsize();
  const ElementRange first{0, std::min<std::uint64_t>(shard.spec().elements(), 4096)};
  std::vector<std::byte> found(first.size() * itemsize);
  std::vector<std::byte> expected(found.size());
  shard.read(first, found);
  standard_normals(whole, meta.seed).read(first, expected);
  for (std::size_t at = 0; at < found.size(); at += itemsize) {
    if (std::memcmp(&found[at], &expected[at], itemsize) == 0) return true;
  }
  return false;
}

/// Throws the reason, unless `names`, which are the folder's `our_files`, are what `write` or the
/// script that it follows would make. Some shards may be gone, as after an interrupted `clean`.
void require_sample(const std::string& folder, const std::vector<std::string>& names) {
  if (names.empty()) return;
  if (std::ranges::count(names, manifest_name) > 0) fail("`save` or `reshard` wrote it.");
  auto text = os::read_file(os::join(folder, sample_meta_name));
  if (!text) fail("it has no {}.", sample_meta_name);
  const SampleMeta meta = parse_sample_meta(std::string(sample_meta_name), std::move(*text));
  if (!meta.shape || !meta.dtype || !has_normals(*meta.dtype))
    fail("its {} does not describe one.", sample_meta_name);
  const ArraySpec whole{*meta.dtype, *meta.shape};
  const Places places;
  for (const std::string& name : names) {
    const auto number = shard_number(name);
    if (!number) continue;
    if (*number >= meta.per_shard_rows.size()) fail("{} does not list {}.", sample_meta_name, name);
    const OpenedFile file = places.of(folder).open(os::join(folder, name));
    const Layout layout = read_npy_header(*file.now);
    ArraySpec expected = whole;
    expected.shape.front() = meta.per_shard_rows[*number];
    if (ArraySpec{layout.type.dtype, layout.shape} != expected)
      fail("{} has another shape or type than {} says.", name, sample_meta_name);
    if (*number == 0 && !begins_as_sample(stored_array({file.now, layout}), meta, whole))
      fail("{} does not hold the values of seed {}.", name, meta.seed);
  }
}

void require_sample(const std::string& folder, const std::vector<std::string>& names,
                    std::string_view way_past) {
  try {
    require_sample(folder, names);
  } catch (const Error& error) {
    if (error.kind() != ErrorKind::invalid) throw;
    const std::string_view why = error.what();
    fail_on(ErrorKind::exists, folder, "holds data that is not a sample: {}\n{}",
            why.substr(0, why.find('\n')), way_past);
  }
}

}  // namespace

WriteReport write_sample(const std::string& folder, const WriteOptions& options) {
  if (options.shape.empty() || std::ranges::count(options.shape, 0) > 0) {
    fail("every length of the shape must be positive, but it is {}.", format_shape(options.shape));
  }
  const Array sample = standard_normals({options.dtype, options.shape}, options.seed);
  require_shard_count(options.num_shards);
  if (options.num_shards > options.shape.front()) {
    fail("{} cannot fill {} shards: each needs at least one.",
         format_count(options.shape.front(), "row"), options.num_shards);
  }
  WriteReport report{uneven_rows(options.shape.front(), options.num_shards, options.seed)};

  os::Publication publication(folder);
  if (meta_owner(folder) == MetaOwner::user) {
    fail_on(ErrorKind::exists, os::join(folder, sample_meta_name),
            "does not describe a sample, and would be lost.\nWrite to another folder.");
  }
  std::vector<std::string> stale = our_files(folder);
  if (!options.overwrite) require_sample(folder, stale, "To replace it, pass --overwrite.");
  report.hidden = find_hidden_arrays(folder, sample.spec(), options.overwrite);
  write_npy_files(sample, stage_shards(publication, report.per_shard_rows), Headers::as_numpy,
                  options.execution);
  os::write_new_file(publication.staged(sample_meta_name),
                     format_sample_meta(options.seed, sample.spec(), report.per_shard_rows));
  commit_shards(publication, options.num_shards, sample_meta_name, std::move(stale),
                options.execution);
  return report;
}

CleanReport clean(const std::string& folder, bool force) {
  if (!folder.empty() && !is_address(folder) && !os::status(folder)) return {};
  CleanReport report;
  {
    const os::Publication lock(folder);
    const std::vector<std::string> names = our_files(folder);
    if (!force) require_sample(folder, names, "To remove its shards, pass --force.");
    // With no commit record, which a full disk could not take. The key shard goes first, so what
    // an interruption leaves never looks complete.
    for (const std::string& name : names) {
      os::remove_file(os::join(folder, name));
      if (++report.files_removed == 1) os::sync_folder(folder);
    }
  }
  report.folder_removed = os::remove_folder_if_empty(folder);
  return report;
}

}  // namespace shardwise
