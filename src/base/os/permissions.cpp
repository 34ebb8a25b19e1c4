#include <algorithm>

#include "base/os/file.hpp"
#include "base/os/path.hpp"
#include "shardwise/error.hpp"

namespace shardwise::os {
namespace {

constexpr std::uint32_t all_rights = 0777;
constexpr std::uint32_t owners_rights = 0700;
constexpr std::uint32_t owner_writes = 0200;
constexpr std::uint32_t others_read = 0044;
constexpr std::uint32_t others_enter = 0055;

/// The rights that hold whatever the file's group is.
Permissions for_any_group(const Permissions& all) {
  const std::uint32_t common = all.access_list.empty() ? (all.mode >> 3) & all.mode & 07 : 0;
  return {(all.mode & owners_rights) | common << 3 | common, all.owner, all.group};
}

bool is_as_readable(const std::string& path, const Permissions& subfolder) {
  try {
    auto file = permissions_of(path);
    if (!file) return true;
    if (file->group != subfolder.group || !file->access_list.empty() ||
        !subfolder.access_list.empty()) {
      file = for_any_group(*file);
    }
    return (subfolder.mode & others_read & ~file->mode) == 0;
  } catch (const Error&) {
    return false;  // As for a link into a folder that is closed to us.
  }
}

}  // namespace

Permissions narrowest(const Permissions& a, const Permissions& b) {
  const bool agree = a.group == b.group && a.access_list == b.access_list;
  Permissions both = agree ? a : for_any_group(a);
  both.mode &= agree ? b.mode : for_any_group(b).mode;
  return both;
}

void give(const File& file, Permissions wanted) {
  const Permissions held = permissions_of(file);
  if (held == wanted) return;
  if (held.group != wanted.group && !try_set_group(file, wanted.group)) {
    wanted = for_any_group(wanted);
  }
  if (held.access_list != wanted.access_list && !try_set_access_list(file, wanted.access_list)) {
    wanted.mode &= owners_rights;
  }
  try_set_mode(file, wanted.mode & all_rights);
  // Or a private file that root replaces would be closed to its owner.
  if (held.owner != wanted.owner) try_set_owner(file, wanted.owner);
}

void make_private(const std::string& path) {
  const File file = File::open(path);
  try_set_mode(file, permissions_of(file).mode & owners_rights);
}

void make_writable(const std::string& path) {
  const File file = File::open(path);
  const std::uint32_t mode = permissions_of(file).mode;
  if ((mode & owner_writes) == 0) try_set_mode(file, mode | owner_writes);
}

void narrow_to(const std::string& path, const Permissions& limit) {
  const File file = File::open(path);
  Permissions narrow = narrowest(permissions_of(file), limit);
  narrow.mode |= owners_rights;
  give(file, narrow);
}

void shield(const std::string& subfolder) {
  const std::string above = parent(subfolder);
  const File folder = File::open(subfolder);
  const Permissions held = permissions_of(folder);
  // Not always, since the group could then not clear up after a writer that dies.
  const bool may_stay_open = std::ranges::all_of(list_files(above), [&](const std::string& name) {
    return name.starts_with('.') || is_as_readable(join(above, name), held);
  });
  if (!may_stay_open) try_set_mode(folder, held.mode & ~others_enter);
}

void unshield(const std::string& subfolder) {
  const File folder = File::open(subfolder);
  const std::uint32_t mode = permissions_of(folder).mode;
  if ((mode & others_enter) != others_enter) try_set_mode(folder, mode | others_enter);
}

}  // namespace shardwise::os
