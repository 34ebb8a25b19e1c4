#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace shardwise::remote {

struct Reply {
  int status = 0;
  /// The names are in lower case.
  std::vector<std::pair<std::string, std::string>> headers{};
  /// Of a reply that is no success, the start of its body.
  std::string body{};

  [[nodiscard]] bool ok() const { return status == 200 || status == 206; }
  /// Empty if it is absent.
  [[nodiscard]] std::string_view header(std::string_view name) const;
  /// The address in `Link: <...>; rel="next"`, or empty.
  [[nodiscard]] std::string_view next_link() const;
  /// "HTTP 404 (Not Found)". The words are ours, since a server's own could be anything.
  [[nodiscard]] std::string status_text() const;
  /// Whether the same request may fare better later.
  [[nodiscard]] bool is_transient() const;
};

/// The wait after `earlier_failures` and this one, in units of `Settings::backoff`.
double wait_before_retry(std::uint64_t earlier_failures, const Reply& reply = {});

struct ContentRange {
  std::uint64_t begin;
  std::uint64_t end;
  std::optional<std::uint64_t> total;

  friend bool operator==(const ContentRange&, const ContentRange&) = default;
};

/// "bytes FIRST-LAST/TOTAL", where TOTAL may be "*". Empty for anything else.
std::optional<ContentRange> parse_content_range(std::string_view text);

/// A server's text, fit for a message: short, escaped, and without the secrets, or anything that
/// looks like an echo of a query or of an Authorization header.
std::string scrubbed(std::string_view text, const std::vector<std::string>& secrets);

}  // namespace shardwise::remote
