#include "storage/remote/curl.hpp"

#include <unistd.h>

#include <algorithm>
#include <array>
#include <new>
#include <optional>
#include <utility>

#include "base/fail.hpp"
#include "base/os/fork_safe_mutex.hpp"
#include "base/os/library.hpp"

namespace shardwise::remote {
namespace {

Curl load_curl() {
  const os::Library library(
      "libcurl.so.4",
      "Remote sources need libcurl 7.75 or later (Debian: libcurl4; conda: libcurl).");
  Curl api{};
  library.bind(api.easy_init, "curl_easy_init");
  library.bind(api.easy_setopt, "curl_easy_setopt");
  library.bind(api.easy_reset, "curl_easy_reset");
  library.bind(api.easy_cleanup, "curl_easy_cleanup");
  library.bind(api.easy_pause, "curl_easy_pause");
  library.bind(api.easy_strerror, "curl_easy_strerror");
  library.bind(api.multi_init, "curl_multi_init");
  library.bind(api.multi_add_handle, "curl_multi_add_handle");
  library.bind(api.multi_remove_handle, "curl_multi_remove_handle");
  library.bind(api.multi_perform, "curl_multi_perform");
  library.bind(api.multi_poll, "curl_multi_poll");
  library.bind(api.multi_info_read, "curl_multi_info_read");
  library.bind(api.multi_cleanup, "curl_multi_cleanup");
  library.bind(api.slist_append, "curl_slist_append");
  library.bind(api.slist_free_all, "curl_slist_free_all");
  library.bind(api.url, "curl_url");
  library.bind(api.url_set, "curl_url_set");
  library.bind(api.url_get, "curl_url_get");
  library.bind(api.url_cleanup, "curl_url_cleanup");
  library.bind(api.easy_unescape, "curl_easy_unescape");
  library.bind(api.free, "curl_free");
  decltype(&curl_global_init) global_init = nullptr;
  library.bind(global_init, "curl_global_init");
  if (const CURLcode code = global_init(CURL_GLOBAL_DEFAULT); code != CURLE_OK) {
    fail_on(ErrorKind::io, "libcurl", "cannot start: {}.", api.easy_strerror(code));
  }
  return api;
}

/// The most recently used come first, and nulls last. Nothing is closed at exit, when the TLS
/// library may be gone already. Each holds about four descriptors, of the usual 1,024.
std::array<Connection*, 48> idle{};

Connection* take_idle(const std::string& origin) {
  const std::lock_guard lock(os::fork_safe_mutex<Connection>());
  auto* slot = std::ranges::find_if(idle, [&](const Connection* connection) {
    return connection != nullptr && connection->origin == origin;
  });
  if (slot == idle.end()) return nullptr;
  std::rotate(slot, slot + 1, idle.end());
  return std::exchange(idle.back(), nullptr);
}

}  // namespace

const Curl& curl() {
  // Not a static's own guard, which a fork could leave locked.
  static constinit std::optional<Curl> api;
  const std::lock_guard lock(os::fork_safe_mutex<Curl>());
  if (!api) api = load_curl();
  return *api;
}

Connection::Connection()
    : api(curl()), process(::getpid()), multi(api.multi_init()), easy(api.easy_init()) {
  if (multi != nullptr && easy != nullptr) return;
  api.easy_cleanup(easy);
  api.multi_cleanup(multi);
  throw std::bad_alloc();
}

Connection::~Connection() {
  if (is_inherited()) return;
  api.easy_cleanup(easy);
  api.multi_cleanup(multi);
}

bool Connection::is_inherited() const { return process != ::getpid(); }

void ReturnToPool::operator()(Connection* connection) const noexcept {
  std::unique_ptr<Connection> surplus(connection);
  if (connection->is_inherited()) return;
  // This closes the socket if the reply was not read to its end.
  connection->api.multi_remove_handle(connection->multi, connection->easy);
  connection->api.easy_reset(connection->easy);
  const std::lock_guard lock(os::fork_safe_mutex<Connection>());
  std::rotate(idle.begin(), idle.end() - 1, idle.end());
  surplus.reset(std::exchange(idle.front(), surplus.release()));
}

Lease lease_connection(const std::string& origin) {
  while (Lease lease{take_idle(origin)}) {
    if (!lease->is_inherited()) return lease;
  }
  Lease lease(new Connection);
  lease->origin = origin;
  return lease;
}

}  // namespace shardwise::remote
