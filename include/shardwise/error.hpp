#pragma once

#include <stdexcept>
#include <string>
#include <utility>

namespace shardwise {

enum class ErrorKind {
  invalid,              ///< Bad data or a bad argument.
  not_found,            ///< A path, a shard or a key is missing.
  exists,               ///< The output is there already, and overwriting was not asked for.
  io,                   ///< The system refused a call, or a file changed while it was read.
  out_of_memory,        ///< The work needs more memory than there is.
  backend_unavailable,  ///< The named back end cannot run. The message begins with a code.
  damaged,              ///< Stored data disagrees with the checksum that was recorded for it.
};

/// The one exception type of the library. `what()` is a whole message for the user: what
/// happened, where, and if possible what to do.
class Error : public std::runtime_error {
 public:
  Error(ErrorKind kind, const std::string& message, std::string object = {}, int error_number = 0)
      : std::runtime_error(message),
        kind_(kind),
        object_(std::move(object)),
        error_number_(error_number) {}

  [[nodiscard]] ErrorKind kind() const noexcept { return kind_; }
  /// The file, folder or device at fault. Empty when an argument is.
  [[nodiscard]] const std::string& object() const noexcept { return object_; }
  /// The `errno` of the system call that failed, or 0.
  [[nodiscard]] int error_number() const noexcept { return error_number_; }

 private:
  ErrorKind kind_;
  std::string object_;
  int error_number_;
};

}  // namespace shardwise
