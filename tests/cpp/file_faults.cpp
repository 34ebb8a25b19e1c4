#include "file_faults.hpp"

#include <sys/types.h>

#include <algorithm>
#include <atomic>
#include <cerrno>
#include <mutex>
#include <utility>

namespace shardwise::test {
namespace {

std::mutex mutex;
FileFaults::Hook active_hook;
std::size_t transfer_limit = 0;
std::atomic<bool> nested{false};

bool fails(std::string_view call) {
  if (nested) return false;
  const std::lock_guard lock(mutex);
  const int number = active_hook ? active_hook(call) : 0;
  if (number != 0) errno = number;
  return number != 0;
}

std::size_t shorten(std::size_t size) {
  return transfer_limit == 0 ? size : std::min(size, transfer_limit);
}

}  // namespace

FileFaults::FileFaults(Hook hook, std::size_t longest_transfer) {
  active_hook = std::move(hook);
  transfer_limit = longest_transfer;
}

FileFaults::~FileFaults() {
  active_hook = nullptr;
  transfer_limit = 0;
}

void FileFaults::unobserved(const std::function<void()>& work) {
  nested = true;
  work();
  nested = false;
}

// NOLINTBEGIN(readability-identifier-naming): the linker chooses these names
#define WRAP(Result, name, parameters, arguments)                          \
  extern "C" Result __real_##name parameters;                              \
  extern "C" Result __wrap_##name parameters { /* NOLINT(*-parentheses) */ \
    return fails(#name) ? -1 : __real_##name arguments;                    \
  }

WRAP(int, open, (const char* path, int flags, mode_t mode), (path, flags, mode))
WRAP(ssize_t, pread, (int file, void* out, size_t size, off_t at), (file, out, shorten(size), at))
WRAP(ssize_t, pwrite, (int file, const void* in, size_t size, off_t at),
     (file, in, shorten(size), at))
WRAP(int, fsync, (int file), (file))
WRAP(int, rename, (const char* from, const char* to), (from, to))
WRAP(int, unlink, (const char* path), (path))
WRAP(int, mkdir, (const char* path, mode_t mode), (path, mode))
WRAP(int, rmdir, (const char* path), (path))
// NOLINTEND(readability-identifier-naming)

}  // namespace shardwise::test
