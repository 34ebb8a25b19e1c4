// A folder may hold the user's other files, so it is never swapped. A writer instead:
//
//   1. locks .shardwise-lock (a writer that dies loses the lock);
//   2. writes the new files into .shardwise-stage/, which is closed to others if the old files are,
//      gives them the old ones' permissions, and syncs them;
//   3. renames a record of the change to .shardwise-commit. This is the moment of commitment;
//   4. removes the old files, the key file first;
//   5. renames the new files into place, the key file last;
//   6. removes the record, the stage and the lock.
//
// Each step is durable before the next begins. Our readers follow the record, so they see the old
// set before step 3 and the new one after it. Other programs find no key file during steps 4 and 5,
// so a partial set never looks complete, and old and new files are never there together. The next
// writer repeats steps 4 to 6 if it finds a record, and otherwise empties the stage.

#include "base/os/publication.hpp"

#include <algorithm>
#include <chrono>
#include <map>
#include <ranges>
#include <set>
#include <thread>

#include "base/arithmetic.hpp"
#include "base/fail.hpp"
#include "base/json.hpp"
#include "base/os/file.hpp"
#include "base/os/journal.hpp"
#include "base/os/path.hpp"
#include "base/os/workers.hpp"
#include "base/scheme.hpp"
#include "base/text.hpp"

namespace shardwise::os {
namespace {

constexpr std::string_view lock_name = ".shardwise-lock";
constexpr std::string_view record_name = ".shardwise-commit";
constexpr std::uint64_t record_version = 1;
/// Syncs wait for the disk, not for a CPU, and a journal merges those that arrive together.
constexpr unsigned sync_threads = 16;

std::optional<Identity> identity_of(const std::string& path) {
  const auto found = status(path);
  return found ? std::optional(found->identity) : std::nullopt;
}

std::vector<std::string> plain_names(const Json& list) {
  std::vector<std::string> names;
  for (const Json& item : list.as_list()) {
    const std::string& name = item.as_string();
    if (name.empty() || name.starts_with('.') || name.find('/') != std::string::npos) {
      fail("{} is not a plain file name.", excerpt(name));
    }
    names.push_back(name);
  }
  return names;
}

Change parse_record(const std::string& path, std::string text) {
  return within(path, "cannot be read", [&] {
    const Json record = Json::parse(std::move(text));
    if (record.at("version").as_unsigned() != record_version) fail("a newer shardwise wrote it.");
    return Change{plain_names(record.at("install")), plain_names(record.at("remove"))};
  });
}

/// What a new file gets: what all the old files of its kind allow, since its rows may come from any
/// of them. If there was none of its kind, all the old files count.
class Inheritance {
 public:
  Inheritance(const std::string& folder, const Change& change) {
    for (const std::string& name : change.remove) {
      const auto old = permissions_of(join(folder, name));
      if (!old) continue;
      for (const std::string& kind : {kind_of(name), std::string()}) {
        Permissions& common = by_kind_.try_emplace(kind, *old).first->second;
        common = narrowest(common, *old);
      }
    }
  }

  [[nodiscard]] std::optional<Permissions> of(const std::string& name) const {
    for (const std::string& kind : {kind_of(name), std::string()}) {
      if (by_kind_.contains(kind)) return by_kind_.at(kind);
    }
    return std::nullopt;
  }

 private:
  /// Names that differ only in their digits are of one kind.
  static std::string kind_of(std::string name) {
    std::erase_if(name, is_digit);
    return name;
  }

  std::map<std::string, Permissions> by_kind_;
};

using Time = std::pair<std::int64_t, std::int64_t>;

Time time_of(const Status& file) {
  return {file.identity.modified_seconds, file.identity.modified_nanoseconds};
}

/// Touches `fresh` until its time differs from those of the files in `going`, which are about to be
/// removed. Where times are in whole seconds, as on Lustre, a new file could otherwise get the
/// inode, the size and the time of an old one, and a reader would take it for the same file.
void wait_for_new_timestamp(const std::vector<std::string>& going, const std::string& fresh) {
  using namespace std::chrono_literals;
  std::set<Time> times;
  for (const std::string& path : going) {
    if (const auto old = status(path)) times.insert(time_of(*old));
  }
  // FAT ticks every two seconds. A clock that has not moved by then never will.
  for (auto pause = 1ms; pause < 2s && !times.empty(); pause *= 2) {
    const File file = File::open(fresh);
    std::byte first{};
    if (!times.contains(time_of(file.status())) || file.read_at(0, {&first, 1}) == 0) return;
    std::this_thread::sleep_for(pause);
    File touched = File::open_for_writing(fresh);
    touched.write_at(0, {&first, 1});
    touched.close();
  }
}

/// With a token, it names a pending file's lock. With "-NAME" after that, it names the file.
constexpr std::string_view pending_prefix = ".shardwise-pending-";
constexpr std::size_t token_size = 16;

constexpr std::string_view reserved_suffix = ".reserved";

/// The folder above may be closed to us, and then reserves nothing of ours.
bool is_reserved(const std::string& folder) {
  const std::string above = join(folder, "..");
  std::vector<std::string> names;
  try_quietly([&] {
    if (status(rows_folder(above))) names = list_files(rows_folder(above));
  });
  return std::ranges::any_of(names, [&](std::string_view name) {
    return name.ends_with(reserved_suffix) &&
           is_same_file(join(above, name.substr(0, name.size() - reserved_suffix.size())), folder);
  });
}

[[noreturn]] void refuse_unclosed(const std::string& folder, const std::string& root) {
  fail_on(ErrorKind::exists, folder,
          "belongs to a Writer that is running, or that did not close.\nIf it has died, close it: "
          "shardwise.Writer({}, append=True).close()",
          Json(root).dump());
}

}  // namespace

std::string folder_above(const std::string& folder) {
  const std::string real = join(folder, "../");
  return is_same_file(parent(folder), real) ? parent(folder) : real;
}

Publication::Publication(std::string folder, Unclosed unclosed)
    : Publication(std::move(folder), unclosed, false) {}

Publication::Publication(std::string folder, Unclosed unclosed, bool may_be_reserved)
    : folder_(std::move(folder)),
      stage_(join(folder_, stage_name)),
      lock_(join(folder_, lock_name), Lock::Kind::passing) {
  if (folder_.empty()) fail("the folder's name is empty.");
  require_local(folder_);
  try {
    lock();
    const std::string record = join(folder_, record_name);
    if (auto unfinished = read_file(record))
      carry_out(parse_record(record, std::move(*unfinished)));
    clear_stage();
    if (unclosed == Unclosed::refuse && status(join(rows_folder(folder_), journal_name)))
      refuse_unclosed(folder_, folder_);
    if (!may_be_reserved && is_reserved(folder_)) refuse_unclosed(folder_, folder_above(folder_));
  } catch (...) {
    release();
    throw;
  }
}

Publication::~Publication() { release(); }

void Publication::reserve(std::string_view name) const {
  make_folders(rows_folder(folder_));
  const std::string mark = join(rows_folder(folder_), name).append(reserved_suffix);
  if (!status(mark)) write_new_file(mark, "");
}

void Publication::lock() {
  for (;;) {
    for (auto& made : make_folders(folder_)) made_folders_.push_back(std::move(made));
    try {
      if (lock_.try_take()) return;
      break;
    } catch (const Error& error) {
      // A writer that fails removes the folder that it made.
      if (error.kind() != ErrorKind::not_found || status(folder_)) throw;
    }
  }
  fail_on(
      ErrorKind::io, folder_,
      "is being written by another process, or by a Writer that is still open.\nTry again later.{}",
      lock_.advice());
}

void Publication::release() noexcept {
  if (lock_.is_held()) {
    // Once there is a record, the stage holds the only copy of the data.
    try_quietly([&] {
      if (!status(join(folder_, record_name))) clear_stage();
    });
    lock_.release();
  }
  for (const std::string& made : std::views::reverse(made_folders_)) {
    try_quietly([&] { remove_folder_if_empty(made); });
  }
}

void Publication::begin() const {
  // The last writer may have died before the removal of its record was durable. Were that record
  // to come back after a power cut, it would install this stage. Making the stage syncs the folder.
  if (make_folders(stage_).empty()) sync_folder(folder_);
  shield(stage_);
}

std::string Publication::staged(std::string_view name) const { return join(stage_, name); }

void Publication::commit(const Change& change, const Execution& execution) {
  for (const std::string& name : change.install) {
    const auto old = status(join(folder_, name));
    if (old && old->type == FileType::folder) {
      fail_on(ErrorKind::exists, join(folder_, name), "is a folder, where a file is to go.");
    }
  }
  const Inheritance inheritance(folder_, change);
  const std::unordered_set<std::string_view> narrow(change.never_widened.begin(),
                                                    change.never_widened.end());
  for_each_file(change.install.size(), {sync_threads, execution.on_progress}, "syncing",
                [&](std::size_t i, const Task& /*task*/) {
                  const File file = File::open_for_writing(staged(change.install[i]));
                  if (const auto old = inheritance.of(change.install[i])) {
                    const bool is_kept = narrow.contains(change.install[i]);
                    give(file, is_kept ? narrowest(*old, permissions_of(file)) : *old);
                  }
                  file.sync();
                });
  unshield(stage_);  // Readers follow the record into it.

  const Json record = Json::Object{{"version", record_version},
                                   {"token", unique_token()},
                                   {"install", change.install},
                                   {"remove", change.remove}};
  write_new_file(staged(record_name), record.dump());
  std::vector<std::string> going;
  going.reserve(change.remove.size());
  for (const std::string& name : change.remove) going.push_back(join(folder_, name));
  wait_for_new_timestamp(going, staged(record_name));
  File::open_for_writing(staged(record_name)).sync();
  sync_folder(stage_);
  announce_commit(execution);
  rename(staged(record_name), join(folder_, record_name));
  carry_out(change);
}

void Publication::carry_out(const Change& change) const {
  sync_folder(folder_);
  const bool has_stage = status(stage_).has_value();
  const auto names = has_stage ? list_files(stage_) : std::vector<std::string>();
  const std::unordered_set<std::string_view> waiting(names.begin(), names.end());
  const std::unordered_set<std::string_view> wanted(change.install.begin(), change.install.end());

  for (const std::string& name : change.remove) {
    if (wanted.contains(name) && !waiting.contains(name)) continue;  // This is the new file.
    remove_file(join(folder_, name));
    if (&name == &change.remove.front() || &name == &change.remove.back()) sync_folder(folder_);
  }
  for (const std::string& name : change.install) {
    if (&name == &change.install.back()) sync_folder(folder_);
    if (waiting.contains(name)) rename(staged(name), join(folder_, name));
  }
  sync_folder(folder_);
  remove_file(join(folder_, record_name));
  // Were the record to come back after a power cut, it would hide or remove later files.
  sync_folder(folder_);
}

void Publication::clear_stage() const {
  if (!status(stage_)) return;
  for (const std::string& name : list_files(stage_)) remove_file(staged(name));
  remove_folder_if_empty(stage_);
}

// A commit that overlaps a reader either shows its record at one end of the reading, or lies wholly
// inside it and so changes the key file. That needs the key to be looked at first and last. Each
// record has a token, so two are never alike.
FolderView::FolderView(std::string folder, std::string_view key)
    : folder_(std::move(folder)),
      key_path_(join(folder_, key)),
      key_(identity_of(key_path_)),
      record_(read_file(join(folder_, record_name))) {
  if (!record_) return;
  const Change change = parse_record(join(folder_, record_name), *record_);
  installed_.insert(change.install.begin(), change.install.end());
  removed_.insert(change.remove.begin(), change.remove.end());
}

bool FolderView::is_current() const {
  return read_file(join(folder_, record_name)) == record_ && identity_of(key_path_) == key_;
}

std::vector<std::string> FolderView::list() const {
  auto names = list_files(folder_);
  if (!record_) return names;
  std::erase_if(names, [&](const auto& name) {
    return removed_.contains(name) || installed_.contains(name);
  });
  names.insert(names.end(), installed_.begin(), installed_.end());
  return names;
}

std::string FolderView::path_of(const std::string& name) const {
  if (installed_.contains(name)) {
    std::string staged = join(join(folder_, stage_name), name);
    if (status(staged)) return staged;
  }
  return join(folder_, name);
}

std::optional<std::string> FolderView::read(const std::string& name) const {
  if (installed_.contains(name)) {
    if (auto text = read_file(path_of(name))) return text;
  } else if (removed_.contains(name)) {
    return std::nullopt;
  }
  return read_file(join(folder_, name));
}

void link_or_copy(const std::string& from, const std::string& to) {
  if (try_link(from, to)) return;
  const File source = File::open(from);
  File copy = File::create(to);
  give(copy, permissions_of(source));
  std::vector<std::byte> block(256 * KiB);
  for (std::uint64_t done = 0; const std::size_t size = source.read_at(done, block); done += size) {
    copy.write_at(done, std::span(block).first(size));
  }
  copy.close();
}

std::optional<File> open_published(const std::string& path) {
  if (auto file = File::try_open(path)) return file;
  const auto installed = installed_path(path);
  return installed ? File::try_open(*installed) : std::nullopt;
}

void require_local(const std::string& path) {
  if (is_address(path)) {
    fail("{}:// addresses cannot be written to.\nWrite to a local path, and upload that.",
         scheme_of(path));
  }
  if (resembles_address(path) && !status(parent(path))) {
    fail_on(without_secrets(path),
            "looks like an address, and those cannot be written to.\nIf it is a local path, make "
            "the folder that is to hold it first.");
  }
}

void announce_commit(const Execution& execution) {
  if (execution.on_progress) execution.on_progress({"committing", Progress::Unit::files});
}

PendingFile::PendingFile(std::string path, IfExists if_exists)
    : path_(std::move(path)), if_exists_(if_exists) {
  require_local(path_);
  clear_leftovers(parent(path_));
  const auto old = status(path_);
  if (file_name(path_).empty() || (old && old->type != FileType::regular)) {
    fail_on(path_, "is not the name of a regular file.");
  }
  make_folders(parent(path_));
  if (if_exists_ == IfExists::refuse) require_absent();
  replaced_ = permissions_of(path_);
  // A process that is clearing leftovers may get to the new lock first.
  for (int attempt = 0; attempt < 100; ++attempt) {
    const std::string lock = join(parent(path_), std::string(pending_prefix) + unique_token());
    try {
      if (!lock_.emplace(lock, Lock::Kind::passing).try_take()) continue;
    } catch (const Error& error) {
      throw Error(error.kind(), fmt::format("cannot write {}: {}", path_, error.what()), path_,
                  error.error_number());
    }
    // The name is there for error messages, if it fits. The ending keeps others' globs off it.
    staged_ = fmt::format("{}-{}{}", lock, file_name(path_).size() <= 200 ? file_name(path_) : "",
                          replaced_ ? private_suffix : ".new.partial");
    return;
  }
  fail_on(ErrorKind::io, parent(path_), "is on a file system that refuses every lock.");
}

PendingFile::~PendingFile() {
  try_quietly([&] { remove_file(staged_); });
}

void PendingFile::clear_leftovers(const std::string& folder) noexcept {
  // To list a large folder for each file that is added to it would take quadratic time.
  constexpr std::size_t large = 1000;
  thread_local std::string large_folder;
  thread_local std::chrono::steady_clock::time_point listed;
  const auto now = std::chrono::steady_clock::now();
  if (folder == large_folder && now - listed < std::chrono::minutes(1)) return;
  try_quietly([&] {
    const std::size_t size = pending_prefix.size() + token_size;
    const auto names = list_files(folder);
    if (names.size() > large) {
      large_folder = folder;
      listed = now;
    }
    for (const std::string& name : names) {
      if (!name.starts_with(pending_prefix) || name.size() < size) continue;
      // One that is another user's must not keep the rest.
      try_quietly([&] {
        Lock lock(join(folder, name.substr(0, size)), Lock::Kind::passing);
        if (lock.try_take() && name[size] == '-') remove_file(join(folder, name));
      });
    }
  });
}

void PendingFile::finish() {
  if (!is_finished_) {
    wait_for_new_timestamp({path_}, staged_);
    if (auto now = permissions_of(path_)) replaced_ = std::move(now);
    const File file = File::open_for_writing(staged_);
    if (replaced_ && if_exists_ == IfExists::replace) give(file, *replaced_);
    file.sync();
    is_finished_ = true;
  }
  if (if_exists_ == IfExists::refuse) require_absent();
}

void PendingFile::commit(const Execution& execution) {
  finish();
  announce_commit(execution);
  // Unlike a rename, a link fails if another process has just taken the name.
  if (if_exists_ == IfExists::replace || !try_link(staged_, path_)) rename(staged_, path_);
  sync_folder(parent(path_));
}

void PendingFile::commit_text(std::string_view content, const Execution& execution) {
  write_new_file(staged_, content);
  commit(execution);
}

void PendingFile::require_absent() const {
  if (!status(path_) && !read_link(path_)) return;
  fail_on(ErrorKind::exists, path_,
          "exists already.\nTo replace it, pass --overwrite (overwrite=True).");
}

}  // namespace shardwise::os
