#include <algorithm>
#include <chrono>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "base/arithmetic.hpp"
#include "base/fail.hpp"
#include "base/json.hpp"
#include "base/os/journal.hpp"
#include "base/os/path.hpp"
#include "base/os/publication.hpp"
#include "base/os/workers.hpp"
#include "base/text.hpp"
#include "formats/file_formats.hpp"
#include "formats/npy.hpp"
#include "formats/place.hpp"
#include "formats/series.hpp"
#include "ranks/collective.hpp"
#include "shardwise/corpus.hpp"
#include "tools/corpus/record.hpp"
#include "tools/corpus/shard_rows.hpp"
#include "tools/corpus/synth/generator.hpp"
#include "verbs/digester.hpp"

namespace shardwise::corpus {
namespace {

/// The rows made so far, kept in a hidden folder that outlives an interrupted build. Its journal
/// says how many are safely on disk, with a checksum for each batch, so that the shard's checksums
/// never vouch for rows that were damaged while they waited. Whatever the files hold beyond the
/// sound batches is made again. The caller holds the folder's lock.
class PartialBuild {
 public:
  /// Removes what a build left that died after its commit, or before it had any rows.
  static void clear_if_spent(const std::string& folder);

  /// Takes up to `wanted` rows of an earlier build of the same recipe. Any others are discarded
  /// with `options.overwrite`, and otherwise it refuses. Call `clear_if_spent` first.
  PartialBuild(const std::string& folder, const Recipe& recipe, std::uint64_t wanted,
               const BuildOptions& options);

  [[nodiscard]] std::uint64_t written() const { return written_; }
  [[nodiscard]] const std::vector<std::uint64_t>& dropped_rows() const { return dropped_; }
  /// The next row of the plan.
  [[nodiscard]] std::uint64_t next_row() const { return written_ + dropped_.size(); }
  /// What became of an earlier build's rows that were not taken up.
  [[nodiscard]] const std::vector<std::string>& warnings() const { return warnings_; }

  /// Adds the next rows of the plan, less those that failed, and makes them durable.
  void append(const NormalisedRows& rows);
  /// Gives the payload, the means and the deviations a second name in the stage, so that they can
  /// still be resumed until the commit.
  void stage(const os::Publication& publication) const;
  void remove() const;

 private:
  struct Column {
    std::string_view file;
    std::uint64_t row_bytes;
  };

  struct Batch {
    RowRange rows;
    std::string checksum;
  };

  [[nodiscard]] std::string path_of(std::string_view name) const;
  /// Says whose the rows are, if they are not this recipe's.
  std::optional<std::string> read_log();
  [[nodiscard]] std::string checksum_of(RowRange rows) const;
  [[nodiscard]] std::uint64_t count_sound_rows(const Execution& execution) const;
  /// Forgets the rows past the first `count`.
  void keep_only(std::uint64_t count);
  /// The journal's entry for the batches and the dropped rows from these on.
  [[nodiscard]] Json::Object entry_from(std::size_t batch, std::size_t dropped) const;

  std::string folder_;
  os::Journal journal_;
  std::string identity_;
  std::array<Column, 3> columns_;
  std::uint64_t written_ = 0;
  std::vector<std::uint64_t> dropped_;
  std::vector<Batch> batches_;
  std::vector<std::string> warnings_;
};

/// In place of a journal, release 0.1.0 kept this, which reads as a journal's first entry.
constexpr std::string_view note_file = "progress.json";

bool is_link_or_copy(const std::string& ours, const std::string& published) {
  if (os::is_same_file(ours, published)) return true;
  const auto found = os::status(published);
  if (!found || found->type != os::FileType::regular) return false;
  const os::File first = os::File::open(ours);
  const std::uint64_t size = first.status().identity.size;
  if (size != found->identity.size) return false;
  const os::File second = os::File::open(published);
  std::vector<std::byte> a(std::min(size, 64 * KiB));
  std::vector<std::byte> b(a.size());
  for (std::uint64_t done = 0; done < size; done += a.size()) {
    if (first.read_at(done, a) != second.read_at(done, b) || a != b) return false;
  }
  return true;
}

bool has_log(const std::string& folder) {
  return os::status(os::join(folder, os::journal_name)) || os::status(os::join(folder, note_file));
}

void remove_rows(const std::string& folder) {
  if (os::status(os::join(folder, note_file))) os::remove_file(os::join(folder, note_file));
  os::Journal::remove(folder);
}

/// In the words of the flags that choose a recipe.
std::string describe_recipe(const std::string& identity) {
  const Json record = Json::parse(identity);
  return fmt::format("recipe {}, shard {}, seed {}, length {}, series {}",
                     excerpt(record.at("recipe").as_string()), record.at("shard").as_unsigned(),
                     record.at("seed").as_unsigned(), record.at("length").as_unsigned(),
                     record.at("series_planned").as_unsigned());
}

void PartialBuild::clear_if_spent(const std::string& folder) {
  const std::string partial = os::join(folder, partial_folder);
  if (!os::status(os::join(partial, payload_file)) || !has_log(partial) ||
      is_link_or_copy(os::join(partial, payload_file), os::join(folder, payload_file))) {
    remove_rows(partial);
  }
}

PartialBuild::PartialBuild(const std::string& folder, const Recipe& recipe, std::uint64_t wanted,
                           const BuildOptions& options)
    : folder_(os::join(folder, partial_folder)),
      journal_(folder_),
      identity_(recipe.record()),
      columns_{{{payload_file, recipe.length() * sizeof(Half)},
                {means_file, sizeof(float)},
                {deviations_file, sizeof(float)}}} {
  if (!has_log(folder_)) return;
  const auto discard = [&](const std::string& rows, std::string_view how_to_keep) {
    if (!options.overwrite) {
      fail_on(ErrorKind::exists, folder,
              "holds {}.\n{}, build into another folder, or discard them with --overwrite "
              "(overwrite=True).",
              rows, how_to_keep);
    }
    warnings_.push_back(fmt::format("{} held {}. They were discarded.", folder, rows));
  };
  if (const auto others = read_log()) {
    discard(*others, "Finish that build with its own settings");
    keep_only(0);
  }
  if (const std::uint64_t sound = count_sound_rows(options.execution); sound < written_) {
    warnings_.push_back(fmt::format(
        "the unfinished build was damaged, so its rows from {} on were made again.", sound));
    keep_only(sound);
  }
  if (written_ > wanted) {
    discard(fmt::format("{} of an unfinished build beyond the {} asked for",
                        format_count(written_ - wanted, "row"), wanted),
            fmt::format("Pass --max-series {} (max_series=) or more", written_));
  }
  keep_only(std::min(written_, wanted));
  if (written_ == 0) remove();
}

std::string PartialBuild::path_of(std::string_view name) const { return os::join(folder_, name); }

std::optional<std::string> PartialBuild::read_log() {
  try {
    auto entries = os::Journal::read(folder_);
    if (!entries) entries.emplace(1, Json::parse(os::read_file(path_of(note_file)).value_or("")));
    written_ = entries->back().at("written").as_unsigned();
    const std::string& identity = entries->front().at("recipe").as_string();
    if (identity != identity_) {
      return fmt::format("{} of another unfinished build ({})", format_count(written_, "row"),
                         describe_recipe(identity));
    }
    for (const Json& entry : *entries) {
      std::ranges::copy(entry.at("dropped_rows").as_unsigned_list(), std::back_inserter(dropped_));
      const Json* batches = entry.find("batches");
      for (const Json& batch : batches != nullptr ? batches->as_list() : Json::List()) {
        const RowRange rows{batch.at("begin").as_unsigned(), batch.at("end").as_unsigned()};
        if (rows.begin > rows.end || rows.end > written_) fail("a batch is out of range.");
        batches_.push_back({rows, batch.at("checksum").as_string()});
      }
    }
    return std::nullopt;
  } catch (const Error& error) {
    if (error.kind() != ErrorKind::invalid) throw;
    return "the rows of an unfinished build whose journal cannot be read";
  }
}

std::string PartialBuild::checksum_of(RowRange rows) const {
  std::uint64_t size = 0;
  for (const Column& column : columns_) size += rows.size() * column.row_bytes;
  Digester digester({Scalar::uint8, {size}});
  std::vector<std::byte> block(std::min(size, 256 * KiB));
  std::uint64_t done = 0;
  for (const auto& [name, row_bytes] : columns_) {
    const os::File file = os::File::open(path_of(name));
    for (std::uint64_t at = rows.begin * row_bytes; at < rows.end * row_bytes;) {
      const auto part = std::span(block).first(std::min(block.size(), rows.end * row_bytes - at));
      if (file.read_at(at, part) < part.size())
        fail_on(ErrorKind::io, file.path(), "was cut short during the build.");
      digester.add({done, done + part.size()}, part);
      done += part.size();
      at += part.size();
    }
  }
  return digester.finish();
}

std::uint64_t PartialBuild::count_sound_rows(const Execution& execution) const {
  std::uint64_t stored = written_;
  for (const auto& [name, row_bytes] : columns_) {
    const auto file = os::status(path_of(name));
    stored = std::min(stored, file ? file->identity.size / row_bytes : 0);
  }
  std::vector<std::uint64_t> limits(batches_.size() + 1, stored);
  os::parallel_for(batches_.size(), execution, {"resuming", Progress::Unit::rows, 0, written_},
                   [&](std::size_t i, const Task& task) {
                     const auto& [rows, checksum] = batches_[i];
                     if (rows.end > stored || checksum_of(rows) != checksum) limits[i] = rows.begin;
                     task.checkpoint(rows.size());
                   });
  return std::ranges::min(limits);
}

void PartialBuild::append(const NormalisedRows& rows) {
  if (next_row() == 0) {
    remove();
    for (const Column& column : columns_) journal_.create(column.file);
  }
  const std::array data{std::as_bytes(std::span(rows.payload)),
                        std::as_bytes(std::span(rows.means)),
                        std::as_bytes(std::span(rows.deviations))};
  std::vector<RowRange> runs;
  std::vector<std::uint64_t> dropped;
  for (std::uint64_t i = 0; i < rows.means.size(); ++i) {
    if (rows.failed(i)) {
      dropped.push_back(next_row() + i);
    } else if (!runs.empty() && runs.back().end == i) {
      ++runs.back().end;
    } else {
      runs.push_back({i, i + 1});
    }
  }
  for (std::size_t c = 0; c < columns_.size(); ++c) {
    const auto [name, row_bytes] = columns_.at(c);
    std::uint64_t position = written_;
    for (const RowRange run : runs) {
      journal_.write(name, position * row_bytes,
                     data.at(c).subspan(run.begin * row_bytes, run.size() * row_bytes));
      position += run.size();
    }
  }
  const RowRange added{written_, written_ + rows.means.size() - dropped.size()};
  batches_.push_back({added, checksum_of(added)});
  written_ = added.end;
  dropped_.insert(dropped_.end(), dropped.begin(), dropped.end());
  const bool is_summary = journal_.wants_summary();
  Json::Object entry = is_summary
                           ? entry_from(0, 0)
                           : entry_from(batches_.size() - 1, dropped_.size() - dropped.size());
  if (is_summary) entry.emplace_back("recipe", identity_);
  journal_.commit(entry);
}

Json::Object PartialBuild::entry_from(std::size_t batch, std::size_t dropped) const {
  Json::List batches;
  for (const auto& [rows, checksum] : std::span(batches_).subspan(batch)) {
    batches.emplace_back(
        Json::Object{{"begin", rows.begin}, {"end", rows.end}, {"checksum", checksum}});
  }
  const auto later = std::span(dropped_).subspan(dropped);
  return {{"written", written_},
          {"dropped_rows", Json::List(later.begin(), later.end())},
          {"batches", std::move(batches)}};
}

void PartialBuild::keep_only(std::uint64_t count) {
  const std::uint64_t end = count == 0 ? 0 : planned_row(count - 1, dropped_) + 1;
  std::erase_if(dropped_, [&](std::uint64_t row) { return row >= end; });
  std::erase_if(batches_, [&](const Batch& batch) { return batch.rows.end > count; });
  written_ = count;
}

void PartialBuild::stage(const os::Publication& publication) const {
  for (const auto& [name, row_bytes] : columns_) {
    os::File::open_for_writing(path_of(name)).truncate(written_ * row_bytes);
    os::link_or_copy(path_of(name), publication.staged(name));
  }
}

void PartialBuild::remove() const { remove_rows(folder_); }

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

  BatchSizer batches("building", wanted, recipe.length(), options.execution, options.ranks.size());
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
