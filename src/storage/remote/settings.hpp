#pragma once

#include <cstdint>
#include <functional>
#include <initializer_list>
#include <map>
#include <string>

// What the environment and the user's files say: timeouts, certificates and credentials.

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

/// The token that the Hub's own client would send, or empty.
std::string hub_token();

struct AwsKeys {
  /// Empty if requests go unsigned.
  std::string id{};
  std::string secret{};
  std::string session_token{};
};

struct AwsAccount {
  AwsKeys keys;
  std::string region;
  /// Empty for Amazon's own.
  std::string endpoint;
  std::string ca_bundle;
};

/// From the environment, and then the credentials and config files. It asks no service.
AwsAccount aws_account();

using IniSection = std::map<std::string, std::string, std::less<>>;
/// The sections of one of AWS's files. A key indented under "s3 =" is named "s3.KEY". A malformed
/// line is skipped, since an error could quote a secret.
std::map<std::string, IniSection, std::less<>> parse_ini(std::string bytes);

}  // namespace shardwise::remote
