#pragma once

#include <curl/curl.h>

#include <memory>

#include "base/fail.hpp"
#include "base/os/fork_safe_mutex.hpp"
#include "base/os/library.hpp"

namespace shardwise::remote {

/// The calls that we make. Linking libcurl would load some thirty libraries at every start.
struct Curl {
  os::Library library{
      "libcurl.so.4",
      "Remote sources need libcurl 7.75 or later (Debian: libcurl4; conda: libcurl)."};

// NOLINTBEGIN(bugprone-macro-parentheses): it is a name that is declared
#define SHARDWISE_BIND(name) \
  decltype(&curl_##name) name = library.find<decltype(name)>("curl_" #name)
  // NOLINTEND(bugprone-macro-parentheses)
  SHARDWISE_BIND(global_init);
  SHARDWISE_BIND(easy_init);
  SHARDWISE_BIND(easy_setopt);
  SHARDWISE_BIND(easy_reset);
  SHARDWISE_BIND(easy_cleanup);
  SHARDWISE_BIND(easy_pause);
  SHARDWISE_BIND(easy_strerror);
  SHARDWISE_BIND(multi_init);
  SHARDWISE_BIND(multi_add_handle);
  SHARDWISE_BIND(multi_remove_handle);
  SHARDWISE_BIND(multi_perform);
  SHARDWISE_BIND(multi_poll);
  SHARDWISE_BIND(multi_info_read);
  SHARDWISE_BIND(multi_cleanup);
  SHARDWISE_BIND(slist_append);
  SHARDWISE_BIND(slist_free_all);
  SHARDWISE_BIND(url);
  SHARDWISE_BIND(url_set);
  SHARDWISE_BIND(url_get);
  SHARDWISE_BIND(url_cleanup);
  SHARDWISE_BIND(easy_unescape);
  SHARDWISE_BIND(free);
#undef SHARDWISE_BIND
};

/// Opens the library on first use.
inline const Curl& curl() {
  // Not a static's own guard, which a fork could leave locked.
  static constinit const Curl* api = nullptr;
  const std::lock_guard lock(os::fork_safe_mutex<Curl>());
  if (api != nullptr) return *api;
  auto opened = std::make_unique<const Curl>();
  if (const CURLcode code = opened->global_init(CURL_GLOBAL_DEFAULT); code != CURLE_OK) {
    fail_on(ErrorKind::io, "libcurl", "cannot start: {}.", opened->easy_strerror(code));
  }
  api = opened.release();
  return *api;
}

}  // namespace shardwise::remote
