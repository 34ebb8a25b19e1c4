#include "storage/remote/address.hpp"

#include <algorithm>
#include <cstring>
#include <memory>
#include <new>

#include "base/fail.hpp"
#include "base/scheme.hpp"
#include "base/text.hpp"
#include "storage/remote/curl.hpp"
#include "storage/remote/store.hpp"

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
  constexpr std::string_view bad_host = "its host has a character that no host name has.";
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
    if (code != CURLUE_OK) fail("{}", bad_host);
  }
  const auto part = [&](CURLUPart which, const char* lead = "") {
    char* text = nullptr;
    if (api.url_get(handle.get(), which, &text, CURLU_NO_DEFAULT_PORT) != CURLUE_OK)
      return std::string();
    return lead + take_string(text, std::strlen(text));
  };
  std::string host = to_lower(part(CURLUPART_HOST));
  if (host.ends_with(']')) host.insert(host.size() - 1, part(CURLUPART_ZONEID, "%25"));
  // libcurl decodes a host's escapes, and lets some control characters through.
  const std::string_view marks = host.starts_with('[') ? "-._~[]:%" : "-._~";
  const auto suits_host = [&](char c) {
    return is_alphanumeric(c) || static_cast<unsigned char>(c) > 0x7F || marks.find(c) != npos;
  };
  if (!std::ranges::all_of(host, suits_host)) fail("{}", bad_host);
  return {.secure = part(CURLUPART_SCHEME) == "https",
          .host = host + part(CURLUPART_PORT, ":"),
          .path = part(CURLUPART_PATH),
          .query = part(CURLUPART_QUERY, "?")};
}

/// Removes the text up to the next slash, and the slash.
std::string_view take_segment(std::string_view& text) {
  const std::string_view segment = text.substr(0, text.find('/'));
  text.remove_prefix(std::min(text.size(), segment.size() + 1));
  return segment;
}

bool is_dots(std::string_view segment) { return segment == "." || segment == ".."; }

bool is_plain_name(std::string_view name) {
  return !name.empty() && !is_dots(name) && percent_encode(name) == name;
}

std::string take_revision(std::string_view first, std::string_view& rest) {
  std::string revision = percent_decode(first);
  if (first == "refs") {
    std::string_view after = rest;
    const std::string_view kind = take_segment(after);
    const std::string_view name = take_segment(after);
    if ((kind == "pr" && parse_unsigned(name)) || (kind == "convert" && !name.empty())) {
      revision = fmt::format("refs/{}/{}", kind, name);
      rest = after;
    }
  }
  if (revision.empty() || is_dots(revision)) fail("a branch, a tag or a commit must follow the @.");
  return revision;
}

HubAddress parse_hub(std::string_view rest) {
  HubAddress address;
  std::string_view owner = take_segment(rest);
  if (owner == "buckets") fail("the Hub's buckets cannot be read, only its repositories.");
  if (owner == "datasets" || owner == "models" || owner == "spaces" || owner == "kernels") {
    address.type = owner;
    owner = take_segment(rest);
  }
  std::string_view name = take_segment(rest);
  if (const std::size_t at = name.find('@'); at != npos) {
    address.revision = take_revision(name.substr(at + 1), rest);
    name = name.substr(0, at);
  }
  if (!is_plain_name(owner) || !is_plain_name(name)) {
    fail("the form is hf://[datasets/]OWNER/NAME[@REVISION]/PATH.");
  }
  address.repository = fmt::format("{}/{}", owner, name);
  for (const std::string_view segment : split(rest, '/')) {
    if (segment == "..") fail("a path in a repository cannot hold '..'.");
    if (segment.empty() || segment == ".") continue;
    address.path.append(address.path.empty() ? "" : "/").append(segment);
  }
  return address;
}

S3Address parse_s3(std::string_view rest) {
  const std::string_view bucket = take_segment(rest);
  if (bucket.find_first_of(":@") != npos) {
    fail(
        "the form is s3://BUCKET/KEY. Keys go in AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, and "
        "a server in AWS_ENDPOINT_URL.");
  }
  if (!is_plain_name(bucket)) fail("the form is s3://BUCKET/KEY.");
  return {std::string(bucket), std::string(rest)};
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

bool can_list(std::string_view address) {
  const std::string_view scheme = scheme_of(address);
  return scheme == "hf" || scheme == "s3";
}

std::string shown(std::string_view address) {
  if (!is_address(address)) return std::string(address);
  const std::size_t start = address.find("://") + 3;
  std::string_view rest = address.substr(start);
  const std::string_view user = rest.substr(0, user_length(rest));
  rest.remove_prefix(user.size());
  // Where there are listings, a question mark is a wildcard unless it looks like a query.
  const std::size_t mark = rest.find_first_of(can_list(address) ? "?" : "?#");
  if (!can_list(address) || rest.find('=', mark) != npos) rest = rest.substr(0, mark);
  return printable(fmt::format("{}{}{}", address.substr(0, start), in_place_of_user(user), rest));
}

AddressPath path_in_address(std::string_view address) {
  const std::size_t host = address.find("://") + 3;
  // In a bucket or a repository, a question mark is a wildcard or part of a name.
  const std::size_t end = can_list(address)
                              ? address.size()
                              : std::min(address.find_first_of("?#", host), address.size());
  return {std::min(address.find('/', host), end), end};
}

Address parse_address(std::string_view text) {
  return within(shown(text), "is not a valid address", [&]() -> Address {
    if (!can_list(text)) return Url::parse(text);
    const std::string_view rest = text.substr(text.find("://") + 3);
    if (scheme_of(text) == "hf") return parse_hub(rest);
    return parse_s3(rest);
  });
}

}  // namespace shardwise::remote
