#pragma once

#include <cstdint>
#include <initializer_list>
#include <string>

namespace shardwise::remote {

/// The first of these environment variables that is not blank, trimmed. Empty if none is.
std::string variable(std::initializer_list<const char*> names);

struct Settings {
  std::uint64_t retries = 5;
  /// The seconds that a reply may take to begin, and that it may then stay silent.
  double timeout = 30;
  /// The first wait before a retry, in seconds. Every other wait is a multiple of it.
  double backoff = 1;
  /// The certificates to trust. Empty for the system's.
  std::string ca_file{};
  std::string ca_folder{};

  /// A service's own `ca_bundle`, if it has one, comes before the general variables.
  static Settings from_environment(std::string ca_bundle = {});
};

}  // namespace shardwise::remote
