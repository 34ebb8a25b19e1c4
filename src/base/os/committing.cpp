#include "base/os/committing.hpp"

#include <chrono>
#include <set>
#include <thread>

#include "base/fail.hpp"
#include "base/os/path.hpp"
#include "base/scheme.hpp"

namespace shardwise::os {
namespace {

using Time = std::pair<std::int64_t, std::int64_t>;

Time time_of(const Status& file) {
  return {file.identity.modified_seconds, file.identity.modified_nanoseconds};
}

}  // namespace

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

void announce_commit(const Execution& execution) {
  if (execution.on_progress) execution.on_progress({"committing", Progress::Unit::files});
}

}  // namespace shardwise::os
