#include <chrono>

#include "base/fail.hpp"
#include "base/os/committing.hpp"
#include "base/os/path.hpp"
#include "base/os/publication.hpp"
#include "base/os/quietly.hpp"

namespace shardwise::os {
namespace {

/// With a token, it names a pending file's lock. With "-NAME" after that, it names the file.
constexpr std::string_view pending_prefix = ".shardwise-pending-";
constexpr std::size_t token_size = 16;

}  // namespace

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
