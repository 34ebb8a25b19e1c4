#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "base/task.hpp"
#include "storage/remote/address.hpp"
#include "storage/remote/settings.hpp"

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

/// The credentials of a request. Empty for a host that is not trusted with them.
struct Login {
  std::string bearer{};
  AwsKeys aws{};
  std::string aws_region{};
};

/// Thrown when no whole reply came. It never leaves this layer.
struct NetworkFailure {
  std::string cause;
  /// False if another try would end the same way, as with a bad certificate.
  bool is_transient = true;
  std::string advice{};
};

/// One GET, whose body is pulled as from a file: nothing is received between calls. It follows no
/// redirect and tries only once.
class Exchange {
 public:
  /// Returns once the reply's headers have come.
  static std::unique_ptr<Exchange> start(const Url& url, const Login& login,
                                         std::vector<std::string> headers, const Settings& settings,
                                         const Task& task);
  virtual ~Exchange() = default;

  [[nodiscard]] virtual const Reply& reply() const = 0;
  /// Some more of the body. Returns 0 only at its end.
  virtual std::size_t read_some(std::span<std::byte> out, const Task& task) = 0;
  /// The rest of the body, or the first `most` bytes of that.
  std::string read_text(std::size_t most, const Task& task);
  /// True in the child of a fork, which must not read on.
  [[nodiscard]] virtual bool is_inherited() const = 0;
};

}  // namespace shardwise::remote
