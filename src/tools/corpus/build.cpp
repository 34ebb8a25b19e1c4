#include <algorithm>
#include <chrono>

#include "base/arithmetic.hpp"
#include "base/os/path.hpp"
#include "base/os/workers.hpp"
#include "base/text.hpp"
#include "formats/npy.hpp"
#include "formats/place.hpp"
#include "formats/series.hpp"
#include "formats/sniff.hpp"
#include "ranks/collective.hpp"
#include "shardwise/corpus.hpp"
#include "tools/corpus/batches.hpp"
#include "tools/corpus/partial_build.hpp"
#include "tools/corpus/record.hpp"
#include "tools/corpus/shared_rows.hpp"
#include "tools/corpus/tinycast/tinycast.hpp"

namespace shardwise::corpus {
namespace {

/// Writes `header` and then `value(0)`, `value(1)`, ..., a bounded number at a time.
template <class Value>
void write_column(const std::string& path, const std::string& header, std::uint64_t count,
                  const Execution& execution, const Value& value) {
  using T = decltype(value(0));
  constexpr std::uint64_t step = 65536;
  os::File file = os::File::create(path);
  file.write_at(0, std::as_bytes(std::span(header)));
  os::parallel_for(
      divide_up(count, step), {1, execution.on_progress},
      {"indexing", Progress::Unit::rows, 0, count}, [&](std::size_t part, const Task& task) {
        std::vector<T> values(std::min(step, count - part * step));
        for (std::size_t i = 0; i < values.size(); ++i) values[i] = value(part * step + i);
        file.write_at(header.size() + part * step * sizeof(T), std::as_bytes(std::span(values)));
        task.checkpoint(values.size());
      });
  file.close();
}

/// These cost so little that they are made at the end, and need no resuming.
void stage_indices(const os::Publication& publication, const Generator& generator,
                   const PartialBuild& rows, const Execution& execution) {
  const std::uint64_t count = rows.written();
  const std::uint64_t length = generator.blueprint().length;
  const auto write = [&](std::string_view name, const std::string& header, const auto& value) {
    write_column(publication.staged(name), header, count, execution, value);
  };
  write(offsets_file, make_npy_header({Scalar::int64, {count}}),
        [&](std::uint64_t i) { return static_cast<std::int64_t>(i * length * sizeof(Half)); });
  write(lengths_file, make_npy_header({Scalar::int32, {count}}),
        [&](std::uint64_t /*i*/) { return static_cast<std::int32_t>(length); });
  write(scale_factors_file, "", [&](std::uint64_t i) { return generator.scale_factor(i); });

  // Families are numbered as they first appear, so a prefix has the same numbers.
  std::vector<Family> seen;
  write(label_ids_file, "", [&](std::uint64_t i) {
    const Family family = generator.family(planned_row(i, rows.dropped_rows()));
    if (std::ranges::find(seen, family) == seen.end()) seen.push_back(family);
    return static_cast<std::uint16_t>(std::ranges::find(seen, family) - seen.begin());
  });
  Json::List labels;
  for (const Family family : seen) labels.emplace_back(label_of(family, length));
  os::write_new_file(publication.staged(labels_file),
                     Json(Json::Object{{"version", 2}, {"datasets", labels}}).dump());
}

/// Last, since it has the checksums of all the other files.
void stage_record(const os::Publication& publication, const Generator& generator,
                  const PartialBuild& rows, const Execution& execution) {
  const Places places;
  FileChecksums checksums;
  for (const std::string_view name : shard_files) {
    if (name == record_file) continue;
    const std::string path = publication.staged(name);
    const auto file = places.of(path).open(path).now;
    checksums.emplace(name, name == payload_file
                                ? payload_checksum(file, generator.blueprint().length, execution)
                                : file_checksum(*file));
  }
  os::write_new_file(
      publication.staged(record_file),
      format_shard_record(generator, rows.written(), rows.dropped_rows(), checksums));
}

/// A folder means one thing to a reader, so a shard and these would hide one another.
std::vector<std::string> other_data_in(const std::string& folder) {
  std::vector<std::string> names = os::list_files(folder);
  std::erase_if(names, [](const std::string& name) {
    return name.starts_with('.') || !is_readable_name(name) ||
           std::ranges::count(shard_files, name) > 0;
  });
  for (const std::string& path :
       os::glob(os::join(os::join(escape_glob(folder), "*"), payload_file)))
    names.emplace_back(os::file_name(os::parent(path)));
  std::ranges::sort(names);
  return names;
}

os::Change plan_change(const std::string& folder, bool overwrite) {
  os::Change change{{shard_files.begin(), shard_files.end()}, {}};
  for (const std::string& name : change.install) {
    if (os::status(os::join(folder, name))) change.remove.insert(change.remove.begin(), name);
  }
  if (!change.remove.empty() && !overwrite) {
    fail_on(ErrorKind::exists, os::join(folder, change.remove.front()),
            "exists already.\nTo replace the shard, pass --overwrite (overwrite=True).");
  }
  return change;
}

BuildReport lead_build(const Recipe& recipe, const std::string& folder,
                       const BuildOptions& options) {
  const auto start = std::chrono::steady_clock::now();
  const std::uint64_t wanted = std::min(recipe.series(), options.max_series.value_or(max_size));
  if (wanted == 0) fail("a shard must have at least one row.");
  checked_multiply(wanted, recipe.length() * sizeof(Half));

  os::Publication publication(folder);
  PartialBuild::clear_if_spent(folder);
  const os::Change change = plan_change(folder, options.overwrite);
  const std::vector<std::string> others = other_data_in(folder);
  if (!others.empty() && !options.overwrite) {
    fail_on(
        ErrorKind::exists, folder,
        "holds other data ({}), and a folder is read as that or as a shard, not both.\nBuild "
        "into a folder of its own, or pass --overwrite (overwrite=True), which deletes none of it.",
        list_excerpts(others, 3));
  }
  PartialBuild rows(folder, recipe, wanted, options);
  BuildReport report{.folder = folder,
                     .series_resumed = rows.written(),
                     .warnings = rows.warnings(),
                     .owner = recipe.owner()};

  Batches batches("building", wanted, recipe.length(), options.execution, options.ranks.size());
  while (const std::uint64_t left =
             std::min(wanted - rows.written(), recipe.series() - rows.next_row())) {
    const RowRange batch{rows.next_row(), rows.next_row() + batches.next(left)};
    rows.append(generate_together(recipe, batch, options.ranks, batches.execution()));
  }
  dismiss_helpers(options.ranks);
  if (rows.written() == 0) fail("every row failed to factorise, so there is nothing to write.");

  publication.begin();
  stage_indices(publication, recipe.generator(), rows, options.execution);
  rows.stage(publication);
  stage_record(publication, recipe.generator(), rows, options.execution);
  publication.commit(change, options.execution);
  rows.remove();

  report.series_written = rows.written();
  report.dropped_rows = rows.dropped_rows();
  report.seconds = std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
  if (!others.empty()) {
    report.warnings.push_back(fmt::format("other data is left in {}, beside the shard: {}.", folder,
                                          list_excerpts(others, 3)));
  }
  if (!recipe.generator().blueprint().exact) {
    report.warnings.push_back(fmt::format(
        "the {} recipe is not exact: its gp rows match the published ones only to rounding, and "
        "which rows are dropped may differ.",
        recipe.name()));
  }
  return report;
}

}  // namespace

std::string default_folder(const Recipe& recipe) {
  return fmt::format("{}{}_{}", recipe.name() == tinycast_name ? "synth" : "corpus",
                     recipe.length(), recipe.generator().blueprint().shard);
}

BuildReport build(const Recipe& recipe, const std::string& folder, const BuildOptions& options) {
  BuildOptions own = options;
  own.execution = ranks::divided(options.ranks, options.execution);
  BuildReport report{.folder = folder, .owner = recipe.owner()};
  ranks::together(own.ranks, [&] {
    ranks::require_same(own.ranks, "recipes", recipe.record());
    if (ranks::is_root(own.ranks)) {
      report = lead_build(recipe, folder, own);
    } else {
      help_generate(recipe, own.ranks, own.execution);
    }
  });
  return report;
}

}  // namespace shardwise::corpus
