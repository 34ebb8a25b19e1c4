#pragma once

#include <cstddef>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "base/task.hpp"
#include "storage/remote/credentials.hpp"
#include "storage/remote/reply.hpp"
#include "storage/remote/settings.hpp"
#include "storage/remote/url.hpp"

namespace shardwise::remote {

/// Who is asking. It is empty for a host that may not know.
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
  Exchange(const Url& url, const Login& login, std::vector<std::string> headers,
           const Settings& settings, const Task& task);
  Exchange(const Exchange&) = delete;
  Exchange& operator=(const Exchange&) = delete;
  ~Exchange();

  [[nodiscard]] const Reply& reply() const;
  /// Some more of the body. Returns 0 only at its end.
  std::size_t read_some(std::span<std::byte> out, const Task& task);
  /// The rest of the body, or the first `most` bytes of that.
  std::string read_text(std::size_t most, const Task& task);
  /// True in the child of a fork, which must not read on.
  [[nodiscard]] bool is_inherited() const;

 private:
  class Transfer;
  std::unique_ptr<Transfer> transfer_;
};

}  // namespace shardwise::remote
