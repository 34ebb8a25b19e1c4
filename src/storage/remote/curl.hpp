#pragma once

#include <curl/curl.h>
#include <sys/types.h>

#include <memory>
#include <string>

namespace shardwise::remote {

/// The calls that we make. Linking libcurl would load some thirty libraries at every start.
struct Curl {
  decltype(&curl_easy_init) easy_init;
  decltype(&curl_easy_setopt) easy_setopt;
  decltype(&curl_easy_reset) easy_reset;
  decltype(&curl_easy_cleanup) easy_cleanup;
  decltype(&curl_easy_pause) easy_pause;
  decltype(&curl_easy_strerror) easy_strerror;
  decltype(&curl_multi_init) multi_init;
  decltype(&curl_multi_add_handle) multi_add_handle;
  decltype(&curl_multi_remove_handle) multi_remove_handle;
  decltype(&curl_multi_perform) multi_perform;
  decltype(&curl_multi_poll) multi_poll;
  decltype(&curl_multi_info_read) multi_info_read;
  decltype(&curl_multi_cleanup) multi_cleanup;
  decltype(&curl_slist_append) slist_append;
  decltype(&curl_slist_free_all) slist_free_all;
  decltype(&curl_url) url;
  decltype(&curl_url_set) url_set;
  decltype(&curl_url_get) url_get;
  decltype(&curl_url_cleanup) url_cleanup;
  decltype(&curl_easy_unescape) easy_unescape;
  decltype(&curl_free) free;
};

/// Opens the library on first use.
const Curl& curl();

/// The handles for one request at a time, with the sockets that they keep open between requests.
struct Connection {
  Connection();
  Connection(const Connection&) = delete;
  Connection& operator=(const Connection&) = delete;
  ~Connection();

  /// True in the child of a fork, which shares the sockets. It must not even close them, since that
  /// would end the parent's TLS session.
  [[nodiscard]] bool is_inherited() const;

  const Curl& api;
  pid_t process;
  CURLM* multi;
  CURL* easy;
  std::string origin;
};

struct ReturnToPool {
  void operator()(Connection* connection) const noexcept;
};
using Lease = std::unique_ptr<Connection, ReturnToPool>;

/// An idle connection, to that origin if there is one. The pool outlives calls and threads.
Lease lease_connection(const std::string& origin);

}  // namespace shardwise::remote
