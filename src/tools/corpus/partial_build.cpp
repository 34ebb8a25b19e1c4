#include "tools/corpus/partial_build.hpp"

#include <algorithm>

#include "base/arithmetic.hpp"
#include "base/fail.hpp"
#include "base/json.hpp"
#include "base/os/path.hpp"
#include "base/os/workers.hpp"
#include "base/text.hpp"
#include "tools/corpus/record.hpp"
#include "verbs/digester.hpp"

namespace shardwise::corpus {
namespace {

constexpr std::string_view note_file = "progress.json";
constexpr std::string_view next_note_file = "progress.next";

/// Never a rename: a stage is cleared if its commit fails, and the rows must outlive that.
void link_or_copy(const std::string& from, const std::string& to) {
  if (os::try_link(from, to)) return;
  const os::File source = os::File::open(from);
  os::File copy = os::File::create(to);
  std::vector<std::byte> block(64 * KiB);
  for (std::uint64_t done = 0; const std::size_t size = source.read_at(done, block); done += size) {
    copy.write_at(done, std::span(block).first(size));
  }
  copy.close();
}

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

void remove_rows(const std::string& folder) {
  if (!os::status(folder)) return;
  // The note goes first, and for good: it must never vouch for another build's rows.
  os::remove_file(os::join(folder, note_file));
  os::sync_folder(folder);
  for (const std::string_view name : {next_note_file, payload_file, means_file, deviations_file})
    os::remove_file(os::join(folder, name));
  os::remove_folder_if_empty(folder);
}

/// In the words of the flags that choose a recipe.
std::string describe_recipe(const std::string& identity) {
  const Json record = Json::parse(identity);
  return fmt::format("recipe {}, shard {}, seed {}, length {}, series {}",
                     excerpt(record.at("recipe").as_string()), record.at("shard").as_unsigned(),
                     record.at("seed").as_unsigned(), record.at("length").as_unsigned(),
                     record.at("series_planned").as_unsigned());
}

}  // namespace

void PartialBuild::clear_if_spent(const std::string& folder) {
  const std::string partial = os::join(folder, partial_folder);
  if (!os::status(os::join(partial, payload_file)) || !os::status(os::join(partial, note_file)) ||
      is_link_or_copy(os::join(partial, payload_file), os::join(folder, payload_file))) {
    remove_rows(partial);
  }
}

PartialBuild::PartialBuild(const std::string& folder, const Recipe& recipe, std::uint64_t wanted,
                           const BuildOptions& options)
    : folder_(os::join(folder, partial_folder)),
      identity_(recipe.record()),
      columns_{{{payload_file, recipe.length() * sizeof(Half)},
                {means_file, sizeof(float)},
                {deviations_file, sizeof(float)}}} {
  auto note = os::read_file(path_of(note_file));
  if (!note) return;
  const auto discard = [&](const std::string& rows, std::string_view how_to_keep) {
    if (!options.overwrite) {
      fail_on(ErrorKind::exists, folder,
              "holds {}.\n{}, build into another folder, or discard them with --overwrite "
              "(overwrite=True).",
              rows, how_to_keep);
    }
    warnings_.push_back(fmt::format("{} held {}. They were discarded.", folder, rows));
  };
  if (const auto others = read_note(std::move(*note))) {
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

std::optional<std::string> PartialBuild::read_note(std::string text) {
  try {
    const Json note = Json::parse(std::move(text));
    written_ = note.at("written").as_unsigned();
    if (const std::string& identity = note.at("recipe").as_string(); identity != identity_) {
      return fmt::format("{} of another unfinished build ({})", format_count(written_, "row"),
                         describe_recipe(identity));
    }
    dropped_ = note.at("dropped_rows").as_unsigned_list();
    if (const Json* batches = note.find("batches")) {
      for (const Json& batch : batches->as_list()) {
        const RowRange rows{batch.at("begin").as_unsigned(), batch.at("end").as_unsigned()};
        if (rows.begin > rows.end || rows.end > written_) fail("a batch is out of range.");
        batches_.push_back({rows, batch.at("checksum").as_string()});
      }
    }
    return std::nullopt;
  } catch (const Error&) {
    return fmt::format("the rows of an unfinished build whose {} cannot be read", note_file);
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
    os::make_folders(folder_);
    for (const Column& column : columns_) os::write_new_file(path_of(column.file), "");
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
    os::File file = os::File::open_for_writing(path_of(name));
    std::uint64_t position = written_;
    for (const RowRange run : runs) {
      file.write_at(position * row_bytes,
                    data.at(c).subspan(run.begin * row_bytes, run.size() * row_bytes));
      position += run.size();
    }
    file.sync();
    file.close();
  }
  const RowRange added{written_, written_ + rows.means.size() - dropped.size()};
  batches_.push_back({added, checksum_of(added)});
  written_ = added.end;
  dropped_.insert(dropped_.end(), dropped.begin(), dropped.end());
  write_note();
}

void PartialBuild::write_note() const {
  Json::List batches;
  for (const auto& [rows, checksum] : batches_) {
    batches.emplace_back(
        Json::Object{{"begin", rows.begin}, {"end", rows.end}, {"checksum", checksum}});
  }
  const Json note = Json::Object{{"recipe", identity_},
                                 {"written", written_},
                                 {"dropped_rows", dropped_},
                                 {"batches", std::move(batches)}};
  os::remove_file(path_of(next_note_file));
  os::write_new_file(path_of(next_note_file), note.dump());
  os::File::open_for_writing(path_of(next_note_file)).sync();
  os::rename(path_of(next_note_file), path_of(note_file));
  os::sync_folder(folder_);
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
    link_or_copy(path_of(name), publication.staged(name));
  }
}

void PartialBuild::remove() const { remove_rows(folder_); }

}  // namespace shardwise::corpus
