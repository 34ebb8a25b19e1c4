#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "base/os/file.hpp"

// Who may use a file, so that its replacement is open to nobody else.

namespace shardwise::os {

struct Permissions {
  /// With the set-ID and sticky bits.
  std::uint32_t mode = 0;
  std::uint32_t owner = 0;
  std::uint32_t group = 0;
  /// The POSIX access list, as the system stores it. With one, the group's bits are only a mask.
  std::string access_list{};

  friend bool operator==(const Permissions&, const Permissions&) = default;
};

/// A file that is created under a name with this ending is its owner's alone from the start.
inline constexpr std::string_view private_suffix = ".private.partial";

/// What both allow.
Permissions narrowest(const Permissions& a, const Permissions& b);
/// Gives the file the mode, and the group and the owner where that is allowed. A group that cannot
/// be kept loses its rights, which would otherwise go to another.
void give(const File& file, Permissions wanted);
/// Takes all rights from everyone but the owner.
void make_private(const std::string& path);
/// Closes a subfolder to all but its owner, if what is written there could otherwise be read by
/// someone who may not read every file of the folder above.
void shield(const std::string& subfolder);
/// Lets whoever may enter the folder above enter this one.
void unshield(const std::string& subfolder);

// The system's calls, which are in file.cpp. A change is false if it is not allowed, or if the file
// system has no such thing.

/// Follows symbolic links. Empty if there is nothing at the path.
std::optional<Permissions> permissions_of(const std::string& path);
Permissions permissions_of(const File& file);
bool try_set_mode(const File& file, std::uint32_t mode);
bool try_set_group(const File& file, std::uint32_t group);
bool try_set_owner(const File& file, std::uint32_t owner);
bool try_set_access_list(const File& file, const std::string& list);

}  // namespace shardwise::os
