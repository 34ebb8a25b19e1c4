#include "storage/remote/url.hpp"

#include <algorithm>
#include <vector>

#include "base/fail.hpp"
#include "base/text.hpp"

namespace shardwise::remote {
namespace {

bool is_unreserved(char c) {
  return is_digit(c) || (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') ||
         std::string_view("-._~").find(c) != npos;
}

/// Escapes only what cannot be sent, so that a signed address keeps its signature.
std::string sendable(std::string_view text) {
  return percent_encode(text, "!\"$%&'()*+,/:;<=>?@[\\]^`{|}");
}

std::string without_dot_segments(std::string_view path) {
  if (path.empty()) return "/";
  const auto segments = split(path.substr(1), '/');
  std::vector<std::string_view> kept;
  for (const std::string_view segment : segments) {
    if (segment == ".." && !kept.empty()) kept.pop_back();
    if (segment != ".." && segment != ".") kept.push_back(segment);
  }
  if (segments.back() == "." || segments.back() == "..") kept.emplace_back();
  std::string result;
  for (const std::string_view segment : kept) result.append("/").append(segment);
  return result;
}

void set_path_and_query(Url& url, std::string_view text) {
  text = text.substr(0, text.find('#'));
  const std::size_t mark = std::min(text.find('?'), text.size());
  url.path = sendable(without_dot_segments(text.substr(0, mark)));
  url.query = sendable(text.substr(mark));
}

std::string parse_host(std::string_view text, bool secure) {
  const bool is_ipv6 = text.starts_with('[');
  const std::size_t colon = text.find(':', is_ipv6 ? text.find(']') : 0);
  const std::string_view name = text.substr(0, colon);
  const auto is_allowed = [&](char c) {
    return is_unreserved(c) || static_cast<unsigned char>(c) >= 0x80 ||
           (is_ipv6 && std::string_view("[:%]").find(c) != npos);
  };
  if (name.empty()) fail("it names no host.");
  if (!std::ranges::all_of(name, is_allowed) || is_ipv6 != name.ends_with(']')) {
    fail("its host has a character that no host name has.");
  }
  if (colon == npos || colon + 1 == text.size()) return to_lower(name);
  const std::uint64_t port = parse_unsigned(text.substr(colon + 1)).value_or(0);
  if (port == 0 || port > 65535) fail("its port is not a number from 1 to 65535.");
  return port == (secure ? 443 : 80) ? to_lower(name) : fmt::format("{}:{}", to_lower(name), port);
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
  std::string decoded;
  for (std::size_t i = 0; i < text.size(); ++i) {
    const bool may_escape = text[i] == '%' && i + 2 < text.size();
    const auto byte = may_escape ? parse_unsigned(text.substr(i + 1, 2), 16) : std::nullopt;
    decoded += byte ? static_cast<char>(*byte) : text[i];
    if (byte) i += 2;
  }
  return decoded;
}

Url Url::parse(std::string_view text) {
  const std::size_t mark = text.find("://");
  const std::string scheme = mark == npos ? "" : to_lower(text.substr(0, mark));
  if (scheme != "http" && scheme != "https") fail("it does not begin with http:// or https://.");
  text.remove_prefix(mark + 3);

  Url url{.secure = scheme == "https"};
  std::string_view authority = text.substr(0, text.find_first_of("/?#"));
  set_path_and_query(url, text.substr(authority.size()));
  if (const std::size_t at = authority.rfind('@'); at != npos) {
    url.user = authority.substr(0, at);
    authority.remove_prefix(at + 1);
  }
  url.host = parse_host(authority, url.secure);
  return url;
}

std::string Url::origin() const { return (secure ? "https://" : "http://") + host; }

Url Url::follow(std::string_view reference) const {
  const std::size_t mark = reference.find_first_of(":/?#");
  Url next = *this;
  if (mark != npos && reference[mark] == ':') {
    next = parse(reference);
  } else if (reference.starts_with("//")) {
    next = parse(fmt::format("{}:{}", secure ? "https" : "http", reference));
  } else if (reference.starts_with('/')) {
    set_path_and_query(next, reference);
  } else if (reference.starts_with('?')) {
    set_path_and_query(next, path + std::string(reference));
  } else if (!reference.empty() && !reference.starts_with('#')) {
    set_path_and_query(next, path.substr(0, path.rfind('/') + 1) + std::string(reference));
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
