#pragma once

#include <cstdint>
#include <functional>
#include <string>

#include "storage/remote/service.hpp"

namespace shardwise::remote {

/// Counts the failures of one piece of work.
class Retries {
 public:
  explicit Retries(const Service& service) : service_(service) {}

  /// Waits for the time of the next try, or throws if there is to be none.
  void after(const NetworkFailure& failure, const Url& from, const Task& task,
             const Reply& reply = {});
  void forgive() { failures_ = 0; }

 private:
  const Service& service_;
  std::uint64_t failures_ = 0;
};

struct Request {
  /// Called for each try, since a failed one may change where to ask.
  std::function<Route()> route;
  std::string range{};
  /// Not sent on after a redirect, where tags mean something else.
  std::string if_match{};
};

/// Follows redirects, and tries again while that may help.
Answer ask(const Service& service, const Request& request, Retries& retries, const Task& task);
/// The same for a small document, which comes whole in the reply's `body`.
Answer fetch(const Service& service, const std::function<Route()>& route, const Task& task);
/// Where a redirect or a link in the answer leads. Trust that was lost on the way is not regained.
Route follow(const Service& service, const Route& from, std::string_view reference);

}  // namespace shardwise::remote
