// A lock is flock on a file, which the system releases if the holder dies. But Lustre and NFS can
// be mounted so that flock fails, or so that it binds one machine alone. There a contender instead:
//
//   1. creates a claim beside the lock's file, named LOCK@HOST@SYSTEM@PID@TOKEN;
//   2. lists the folder, and removes the claims of processes that are certainly dead;
//   3. withdraws if another claim is left.
//
// Of two contenders, the one that lists later sees the other's claim, so at most one goes on. No
// name is ever used twice, so removing a dead claim cannot remove a live one. Age proves nothing,
// since a holder may be suspended: the claim of another machine stays until someone removes it.

#include "base/os/lock.hpp"

#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <climits>
#include <csignal>
#include <random>

#include "base/fail.hpp"
#include "base/os/file.hpp"
#include "base/os/path.hpp"
#include "base/text.hpp"

namespace shardwise::os {
namespace {

constexpr char separator = '@';

std::string plain(std::string text) {
  std::erase_if(text, [](char c) { return !is_alphanumeric(c) && c != '-' && c != '.'; });
  return text;
}

std::string host_name() {
  std::array<char, HOST_NAME_MAX + 1> name{};
  ::gethostname(name.data(), name.size() - 1);
  return plain(name.data());
}

/// Process numbers mean the same only within one boot and one namespace. Empty if that is unknown.
std::string system_name() {
  std::string name;
  try_quietly([&] {
    name = plain(read_file("/proc/sys/kernel/random/boot_id").value() +
                 read_link("/proc/self/ns/pid").value());
  });
  return name;
}

bool is_dead(std::string_view claim, const std::string& system) {
  const auto parts = split(claim, separator);
  if (parts.size() < 5 || system.empty() || parts[parts.size() - 3] != system) return false;
  const auto process = parse_unsigned(parts[parts.size() - 2]);
  return process && *process <= INT_MAX && ::kill(static_cast<pid_t>(*process), 0) == -1 &&
         errno == ESRCH;
}

/// Whether the file is on a mount whose flock succeeds without asking the server.
bool locks_only_this_machine(const File& file) {
  constexpr std::string_view label = "mnt_id:";
  std::string about;
  std::string mounts;
  try {
    about = read_file(fmt::format("/proc/self/fdinfo/{}", file.descriptor())).value_or("");
    mounts = read_file("/proc/self/mountinfo").value_or("");
  } catch (const Error& error) {
    // A sandbox hides them always. After any other error, contenders might judge differently.
    if (error.error_number() == EACCES || error.error_number() == EPERM) return false;
    throw Error(error.kind(), fmt::format("cannot lock {}: {}", file.path(), error.what()),
                file.path(), error.error_number());
  }
  std::string start;
  for (const std::string_view line : split(about, '\n')) {
    if (line.starts_with(label)) start = fmt::format("{} ", trim(line.substr(label.size())));
  }
  for (const std::string_view line : split(mounts, '\n')) {
    if (start.empty() || !line.starts_with(start)) continue;
    return std::ranges::any_of(split(line.substr(line.rfind(' ') + 1), ','), [](auto option) {
      return option == "localflock" || option == "local_lock=flock" || option == "local_lock=all";
    });
  }
  return false;
}

}  // namespace

std::string unique_token() {
  std::random_device random;
  return fmt::format("{:08x}{:08x}", random(), random());
}

File Lock::open() const {
  if (kind_ == Kind::shared) return File::open_shared_lock(path_);
  auto file = File::try_open_or_create(path_);
  return file ? std::move(*file) : File::create(path_);  // The second try says what is wrong.
}

Lock::Outcome Lock::lock(const File& file) const {
  try {
    if (!file.try_lock()) return Outcome::refused;
    if (locks_only_this_machine(file)) return Outcome::unsupported;
    // The last holder may have removed the file. A lock on a removed file excludes nobody.
    const auto named = status(path_);
    return named && named->identity.inode == file.status().identity.inode ? Outcome::taken
                                                                          : Outcome::moved;
  } catch (const Error& error) {
    const int number = error.error_number();
    if (number == ESTALE) return Outcome::moved;
    if (number == ENOLCK) {
      // This may pass, or hit one machine alone, so someone may hold the lock and have no claim.
      throw Error(
          error.kind(),
          fmt::format("{}\nOn NFS, start the lock service, or mount with nolock everywhere.",
                      error.what()),
          error.object(), number);
    }
    if (number != ENOSYS && number != EOPNOTSUPP && number != EINVAL) throw;
    return Outcome::unsupported;
  }
}

bool Lock::try_take() {
  rival_.clear();
  for (int attempt = 0; attempt < 100; ++attempt) {
    File file = open();
    const Outcome outcome = lock(file);
    if (outcome == Outcome::moved) continue;
    if (outcome == Outcome::refused || (outcome == Outcome::unsupported && !try_claim())) break;
    file_ = std::move(file);
    break;
  }
  return is_held();
}

bool Lock::try_claim() {
  const std::string folder = parent(path_);
  const std::string prefix = std::string(file_name(path_)) + separator;
  const std::string system = system_name();
  const std::string own =
      fmt::format("{}{}@{}@{}@{}", prefix, host_name(), system, ::getpid(), unique_token());
  claim_ = join(folder, own);
  try {
    write_new_file(claim_, "");
    for (const std::string& name : list_files(folder)) {
      if (!name.starts_with(prefix) || name == own) continue;
      if (is_dead(name, system)) {
        try_quietly([&] { remove_file(join(folder, name)); });  // It may be another user's.
      } else {
        rival_ = join(folder, name);
      }
    }
  } catch (...) {
    withdraw_claim();
    throw;
  }
  if (!rival_.empty()) withdraw_claim();
  return rival_.empty();
}

void Lock::withdraw_claim() noexcept {
  // A claim that stayed would shut everyone out for as long as this process lives.
  for (int attempt = 0; attempt < 3 && !claim_.empty(); ++attempt) {
    try_quietly([&] {
      remove_file(claim_);
      claim_.clear();
    });
  }
}

void Lock::release() noexcept {
  if (!file_) return;
  if (kind_ == Kind::passing) try_quietly([&] { remove_file(path_); });
  withdraw_claim();
  file_->unlock();  // A forked child may hold a copy of the descriptor.
  file_.reset();
}

std::string Lock::advice() const {
  if (rival_.empty()) return "";
  return fmt::format(
      "\nThis file system has no locks that end with their holder. If the process that this file "
      "names has ended, remove it: {}",
      shell_path(rival_));
}

}  // namespace shardwise::os
