#include "storage/remote/address.hpp"

#include <algorithm>

#include "base/fail.hpp"
#include "base/scheme.hpp"
#include "base/text.hpp"
#include "storage/remote/store.hpp"

namespace shardwise::remote {
namespace {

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

bool can_list(std::string_view address) {
  const std::string_view scheme = scheme_of(address);
  return scheme == "hf" || scheme == "s3";
}

std::string shown(std::string_view address) {
  if (!is_address(address)) return std::string(address);
  const std::size_t start = address.find("://") + 3;
  std::string_view rest = address.substr(start);
  rest.remove_prefix(user_length(rest));
  // Where there are listings, a question mark is a wildcard unless it looks like a query.
  const std::size_t mark = rest.find_first_of(can_list(address) ? "?" : "?#");
  if (!can_list(address) || rest.find('=', mark) != npos) rest = rest.substr(0, mark);
  return printable(fmt::format("{}{}", address.substr(0, start), rest));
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
