#pragma once

#include <cstddef>
#include <functional>
#include <string_view>

namespace shardwise::test {

/// While one of these exists, it sees each file call that the library makes, one at a time.
class FileFaults {
 public:
  /// Gets the call's name. Returns 0 to let it through, or the errno with which it is to fail.
  using Hook = std::function<int(std::string_view call)>;

  /// `longest_transfer`, if not 0, makes longer reads and writes return short.
  explicit FileFaults(Hook hook, std::size_t longest_transfer = 0);
  FileFaults(const FileFaults&) = delete;
  FileFaults& operator=(const FileFaults&) = delete;
  ~FileFaults();

  /// For a hook that uses the library itself. Meanwhile no call reaches the hook.
  static void unobserved(const std::function<void()>& work);
};

}  // namespace shardwise::test
