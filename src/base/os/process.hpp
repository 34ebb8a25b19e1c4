#pragma once

#include <sys/types.h>

#include <functional>
#include <memory>
#include <string>
#include <vector>

namespace shardwise::os {

struct Exit {
  enum class Kind { exited, signalled, timed_out, not_started };

  Kind kind = Kind::exited;
  /// The status, the signal or the `errno`.
  int code = 0;
  double seconds = 0;

  [[nodiscard]] bool succeeded() const { return kind == Kind::exited && code == 0; }
  /// "exited with status 3"
  [[nodiscard]] std::string describe() const;
};

struct Launch {
  std::vector<std::string> arguments;
  /// Empty for the current one.
  std::string folder;
  /// The descriptor that takes both its streams. Its input is empty.
  int output;
  double timeout_seconds;
};

/// Runs programs, each in a session of its own, of which nothing outlives the run. That holds
/// even if this process is killed: a guard process waits for that, and then ends them.
class Children {
 public:
  Children();
  Children(const Children&) = delete;
  Children& operator=(const Children&) = delete;
  ~Children();

  /// From any thread. `waiting` is called about twenty times a second, and may throw.
  [[nodiscard]] Exit run(const Launch& launch, const std::function<void()>& waiting) const;

 private:
  struct Groups;

  std::shared_ptr<Groups> groups_;  ///< In memory that the guard shares.
  int lifeline_ = -1;
  pid_t guard_ = -1;
};

/// The file that a program's name means, by PATH if it has no slash, as an absolute path.
std::string find_program(const std::string& name, const std::string& folder);
/// This program's own file.
std::string own_executable();

}  // namespace shardwise::os
