#include "base/os/journal.hpp"

#include "base/arithmetic.hpp"
#include "base/fail.hpp"
#include "base/os/path.hpp"
#include "base/text.hpp"

namespace shardwise::os {

std::optional<std::vector<Json>> Journal::read(const std::string& folder) {
  const std::string path = join(folder, journal_name);
  const auto text = read_file(path);
  if (!text) return std::nullopt;
  return parse(path, *text);
}

std::vector<Json> Journal::parse(const std::string& path, std::string_view text) {
  std::vector<std::string_view> lines = split(text, '\n');
  const bool is_cut = !lines.back().empty();
  lines.pop_back();
  // Only the last write can be torn. A power cut may leave zeros anywhere in it.
  if (!is_cut && lines.size() > 1 && lines.back().find('\0') != npos) lines.pop_back();
  return within(path, "is damaged", [&] {
    if (lines.empty()) fail("it has no whole line.");
    std::vector<Json> entries;
    entries.reserve(lines.size());
    for (const std::string_view line : lines) entries.push_back(Json::parse(std::string(line)));
    return entries;
  });
}

void Journal::remove(const std::string& folder) {
  if (!status(folder)) return;
  remove_file(join(folder, journal_name));
  sync_folder(folder);
  for (const std::string& name : list_files(folder)) remove_file(join(folder, name));
  remove_folder_if_empty(folder);
}

std::string Journal::path_of(std::string_view name) const { return join(folder_, name); }

void Journal::create(std::string_view name, std::string_view content) {
  make_folders(folder_);
  const std::string path = path_of(name);
  // Under this name it is private from the start, until it has its permissions.
  const std::string first = permissions_ ? path + std::string(private_suffix) : path;
  remove_file(first);
  write_new_file(first, content);
  if (permissions_) {
    give(File::open_for_writing(first), *permissions_);
    make_writable(first);
    rename(first, path);
  }
  unsynced_.emplace(name);
  has_new_names_ = true;
}

void Journal::write(std::string_view name, std::uint64_t offset, std::span<const std::byte> bytes) {
  unsynced_.emplace(name);
  write_part(path_of(name), offset, bytes);
}

bool Journal::wants_summary() const { return size_ == 0 || size_ > 4 * summary_size_ + 256 * KiB; }

void Journal::commit(const Json& entry) {
  constexpr std::string_view next_name = "journal.next";
  const std::string line = entry.dump() + '\n';
  const bool is_summary = wants_summary();
  if (is_summary) create(next_name, line);
  for (const std::string& name : unsynced_) File::open_for_writing(path_of(name)).sync();
  if (has_new_names_) sync_folder(folder_);
  unsynced_.clear();
  has_new_names_ = false;

  if (is_summary) {
    rename(path_of(next_name), path_of(journal_name));
    sync_folder(folder_);
    size_ = summary_size_ = line.size();
    return;
  }
  const File log = File::open_for_writing(path_of(journal_name));
  log.write_at(size_, std::as_bytes(std::span(line)));
  log.sync();
  size_ += line.size();
}

}  // namespace shardwise::os
