#pragma once

#include <string>
#include <string_view>
#include <variant>

#include "storage/remote/url.hpp"

namespace shardwise::remote {

/// hf://[TYPE/]OWNER/NAME[@REVISION][/PATH]
struct HubAddress {
  std::string type = "models";
  /// OWNER/NAME
  std::string repository{};
  std::string revision = "main";
  /// With no slash at either end.
  std::string path{};

  friend bool operator==(const HubAddress&, const HubAddress&) = default;
};

/// s3://BUCKET[/KEY]. The key is taken as it is written: nothing in it is an escape.
struct S3Address {
  std::string bucket;
  std::string key;

  friend bool operator==(const S3Address&, const S3Address&) = default;
};

using Address = std::variant<Url, HubAddress, S3Address>;

Address parse_address(std::string_view text);

}  // namespace shardwise::remote
