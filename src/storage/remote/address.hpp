#pragma once

#include <string>
#include <string_view>
#include <variant>

namespace shardwise::remote {

/// Escapes, in upper-case hex, all but letters, digits, "-._~" and the characters in `kept`.
std::string percent_encode(std::string_view text, std::string_view kept = {});
/// A percent sign that begins no escape stands for itself.
std::string percent_decode(std::string_view text);

/// An http or https address, escaped as it is sent.
struct Url {
  bool secure = false;
  /// "USER:PASSWORD", or empty.
  std::string user{};
  /// In lower case, with the port unless it is the scheme's own.
  std::string host{};
  std::string path{};
  /// With its question mark, or empty.
  std::string query{};

  /// Its complaints quote nothing, since any part may be a secret.
  static Url parse(std::string_view text);

  /// The scheme, host and port: those who share them may share a secret.
  [[nodiscard]] std::string origin() const;
  /// Without the user.
  [[nodiscard]] std::string text() const { return origin() + path + query; }
  /// Where a `Location` or a link in this address's reply leads. Refuses to leave TLS.
  [[nodiscard]] Url follow(std::string_view reference) const;
  /// `rest` is escaped already, and is added as it is: ".." may be part of an S3 key.
  [[nodiscard]] Url below(std::string_view rest, std::string new_query = {}) const;
};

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
