#include "base/toml_file.hpp"

#include "base/fail.hpp"
#include "base/os/file.hpp"
#include "base/text.hpp"
#include "base/toml.hpp"

namespace shardwise {

std::optional<std::string> read_toml_file(const std::string& path) {
  // The limit is on the text in UTF-8. In UTF-16, with its mark, it takes about twice the room.
  if (const auto status = os::status(path); status && status->identity.size > 4 * max_toml_bytes) {
    fail_on(path, "has {}, and the limit for a TOML file is {}.",
            format_bytes(status->identity.size), format_bytes(max_toml_bytes));
  }
  return os::read_file(path);
}

}  // namespace shardwise
