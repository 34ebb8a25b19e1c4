#include "base/os/resources.hpp"

#include <sched.h>

#include <algorithm>
#include <optional>
#include <thread>
#include <vector>

#include "base/arithmetic.hpp"
#include "base/os/file.hpp"
#include "base/os/path.hpp"
#include "base/text.hpp"

namespace shardwise::os {
namespace {

/// A sandbox may hide any of these files. A limit that cannot be read is taken to be absent.
std::string read_setting(const std::string& path) {
  try {
    return read_file(path).value_or("");
  } catch (const Error&) {
    return {};
  }
}

std::optional<std::uint64_t> first_number(std::string_view text) {
  text = trim(text);
  return parse_unsigned(text.substr(0, text.find_first_of(" \n")));
}

/// The number on the line that begins with `label`, or 0.
std::uint64_t field(const std::string& text, std::string_view label) {
  const std::size_t at = ("\n" + text).find(fmt::format("\n{}", label));
  if (at == std::string::npos) return 0;
  return first_number(std::string_view(text).substr(at + label.size())).value_or(0);
}

/// This process's cgroup and those above it, in version 2 and in version 1 of `controller`.
std::vector<std::string> cgroup_folders(const std::string& root, std::string_view controller) {
  const std::string table = read_setting(root + "/proc/self/cgroup");
  std::vector<std::string> folders;
  for (std::size_t at = 0, end = 0; (end = table.find('\n', at)) != std::string::npos;
       at = end + 1) {
    const std::string line = table.substr(at, end - at);  // ID:CONTROLLERS:PATH
    const std::size_t first = line.find(':');
    const std::size_t second = line.find(":/", first + 1);
    if (second == std::string::npos) continue;
    const std::string names = line.substr(first + 1, second - first - 1);
    const bool version_1 =
        fmt::format(",{},", names).find(fmt::format(",{},", controller)) != std::string::npos;
    if (!version_1 && !names.empty()) continue;
    for (std::string group = line.substr(second + 1);; group = parent(group)) {
      folders.push_back(fmt::format("{}/sys/fs/cgroup/{}{}", root, names, group));
      if (group == "/") break;
    }
  }
  return folders;
}

std::uint64_t cpu_quota() {
  std::uint64_t cpus = max_size;
  for (const std::string& folder : cgroup_folders("", "cpu")) {
    std::string setting = read_setting(folder + "/cpu.max");  // QUOTA PERIOD
    if (setting.empty()) {
      setting = read_setting(folder + "/cpu.cfs_quota_us") + " " +
                read_setting(folder + "/cpu.cfs_period_us");
    }
    const auto quota = first_number(setting);
    const auto period = first_number(setting.substr(setting.find(' ') + 1));
    if (quota && period && *period > 0) cpus = std::min(cpus, divide_up(*quota, *period));
  }
  return cpus;
}

std::uint64_t minus(std::uint64_t a, std::uint64_t b) { return a - std::min(a, b); }

}  // namespace

unsigned usable_cpus() {
  static const std::uint64_t quota = cpu_quota();
  cpu_set_t mask;
  const std::uint64_t allowed = ::sched_getaffinity(0, sizeof mask, &mask) == 0
                                    ? static_cast<unsigned>(CPU_COUNT(&mask))
                                    : std::thread::hardware_concurrency();
  return static_cast<unsigned>(std::max<std::uint64_t>(1, std::min(allowed, quota)));
}

MemoryRoom memory_room(const std::string& root) {
  MemoryRoom room{max_size, false};
  // Not MemAvailable, which leaves out caches that do give way, such as that of ZFS.
  const std::string machine = read_setting(root + "/proc/meminfo");
  if (const std::uint64_t total = field(machine, "MemTotal:"); total > 0) {
    room.bytes = KiB * minus(total + field(machine, "SwapFree:"),
                             field(machine, "AnonPages:") + field(machine, "Shmem:"));
  }
  for (const std::string& folder : cgroup_folders(root, "memory")) {
    auto limit = first_number(read_setting(folder + "/memory.max"));
    if (!limit) limit = first_number(read_setting(folder + "/memory.limit_in_bytes"));
    if (!limit) continue;
    const std::string usage = read_setting(folder + "/memory.stat");
    const std::uint64_t left = minus(*limit, field(usage, "anon ") + field(usage, "total_rss "));
    if (left < room.bytes) room = {left, true};
  }
  return room;
}

std::uint64_t mappings_left() {
  const auto limit = first_number(read_setting("/proc/sys/vm/max_map_count"));
  const auto used = std::ranges::count(read_setting("/proc/self/maps"), '\n');
  return minus(limit.value_or(max_size), static_cast<std::uint64_t>(used));
}

}  // namespace shardwise::os
