#pragma once

#include <functional>
#include <map>
#include <string>

namespace shardwise::remote {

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
/// The sections of one of AWS's files. A key indented under "s3 =" is named "s3.KEY". A line that
/// means nothing is passed over, since a complaint could quote a secret.
std::map<std::string, IniSection, std::less<>> parse_ini(std::string bytes);

}  // namespace shardwise::remote
