#include "storage/remote/url.hpp"

#include <algorithm>
#include <cstring>
#include <memory>
#include <new>

#include "base/fail.hpp"
#include "base/scheme.hpp"
#include "base/text.hpp"
#include "storage/remote/curl.hpp"

namespace shardwise::remote {
namespace {

bool is_unreserved(char c) {
  return is_alphanumeric(c) || std::string_view("-._~").find(c) != npos;
}

/// Copies and frees a string that libcurl made.
std::string take_string(char* text, std::size_t size) {
  const std::unique_ptr<char, decltype(Curl::free)> owner(text, curl().free);
  if (text == nullptr) throw std::bad_alloc();
  return {text, size};
}

/// Has libcurl read an address that has no user, and then follow a relative `reference` from it.
Url resolve(std::string_view address, std::string_view reference = {}) {
  const Curl& api = curl();
  const std::unique_ptr<CURLU, decltype(Curl::url_cleanup)> handle(api.url(), api.url_cleanup);
  if (!handle) throw std::bad_alloc();
  for (std::string_view text : {address, reference}) {
    text = text.substr(0, text.find('#'));
    if (text.empty()) continue;
    // Escape only what cannot be sent, so that a signed address keeps its signature.
    const std::string escaped = percent_encode(text, "!\"$%&'()*+,/:;<=>?@[\\]^`{|}");
    const CURLUcode code = api.url_set(handle.get(), CURLUPART_URL, escaped.c_str(), 0);
    if (code == CURLUE_BAD_PORT_NUMBER) fail("its port is not a number from 1 to 65535.");
    if (code != CURLUE_OK) fail("its host has a character that no host name has.");
  }
  const auto part = [&](CURLUPart which, const char* lead = "") {
    char* text = nullptr;
    if (api.url_get(handle.get(), which, &text, CURLU_NO_DEFAULT_PORT) != CURLUE_OK)
      return std::string();
    return lead + take_string(text, std::strlen(text));
  };
  std::string host = to_lower(part(CURLUPART_HOST));
  if (host.ends_with(']')) host.insert(host.size() - 1, part(CURLUPART_ZONEID, "%25"));
  return {.secure = part(CURLUPART_SCHEME) == "https",
          .host = host + part(CURLUPART_PORT, ":"),
          .path = part(CURLUPART_PATH),
          .query = part(CURLUPART_QUERY, "?")};
}

}  // namespace

std::string percent_encode(std::string_view text, std::string_view kept) {
  std::string encoded;
  for (const char c : text) {
    if (is_unreserved(c) || kept.find(c) != npos) {
      encoded += c;
    } else {
      encoded += fmt::format("%{:02X}", static_cast<unsigned char>(c));
    }
  }
  return encoded;
}

std::string percent_decode(std::string_view text) {
  if (text.empty()) return {};  // To libcurl, a length of 0 means "up to the null".
  int size = 0;
  char* decoded = curl().easy_unescape(nullptr, text.data(), static_cast<int>(text.size()), &size);
  return take_string(decoded, size);
}

Url Url::parse(std::string_view text) {
  const std::string_view scheme = scheme_of(text);
  if (!scheme.starts_with("http")) fail("it does not begin with http:// or https://.");
  text.remove_prefix(scheme.size() + 3);
  // libcurl would end the user at the first @, though a password may hold one.
  const std::string_view authority = text.substr(0, text.find_first_of("/?#"));
  const std::size_t host = authority.rfind('@') + 1;
  if (host == authority.size() || authority[host] == ':') fail("it names no host.");
  Url url = resolve(fmt::format("{}://{}", scheme, text.substr(host)));
  if (host > 0) url.user = authority.substr(0, host - 1);
  return url;
}

std::string Url::origin() const { return (secure ? "https://" : "http://") + host; }

Url Url::follow(std::string_view reference) const {
  const std::size_t mark = reference.find_first_of(":/?#");
  Url next;
  if (mark != npos && reference[mark] == ':') {
    next = parse(reference);
  } else if (reference.starts_with("//")) {
    next = parse(fmt::format("{}:{}", secure ? "https" : "http", reference));
  } else {
    next = resolve(text(), reference);
  }
  if (secure && !next.secure) fail("it leads from https to plain http.");
  if (next.user.empty() && next.origin() == origin()) next.user = user;
  return next;
}

Url Url::below(std::string_view rest, std::string new_query) const {
  const std::string folder = path.substr(0, path.find_last_not_of('/') + 1);
  return {secure, user, host, fmt::format("{}/{}", folder, rest), std::move(new_query)};
}

}  // namespace shardwise::remote
