// An address, and then, on further lines, what a server might answer. Nothing is connected to.

#include "storage/remote/address.hpp"

#include <algorithm>

#include "base/scheme.hpp"
#include "harness.hpp"
#include "storage/remote/exchange.hpp"
#include "storage/remote/service.hpp"

namespace shardwise::fuzz {
namespace {

using remote::Url;

/// A space or a line break would let an address write its own request.
void check_url(const Url& url) {
  const auto is_blank = [](unsigned char c) { return c <= ' ' || c == 0x7F; };
  require(std::ranges::none_of(url.text(), is_blank));
  require(Url::parse(url.text()).text() == url.text());
}

void check_address(std::string_view text, std::string_view redirect) {
  require(remote::percent_decode(remote::percent_encode(text)) == text);
  if (!is_address(text)) return;
  const auto address = unless_refused([&] { return remote::parse_address(text); });
  if (!address) return;
  if (const auto* hub = std::get_if<remote::HubAddress>(&*address)) {
    require(("/" + hub->repository + "/" + hub->path + "/").find("/../") == std::string::npos);
  }
  const auto* url = std::get_if<Url>(&*address);
  if (url == nullptr) return;
  check_url(*url);
  const std::string safe = remote::shown(text);
  const Url shown = unless_refused([&] { return Url::parse(safe); }).value_or(Url{});
  const bool has_placeholder = safe.find("://[hidden]@") == safe.find("://");
  require((shown.user.empty() || has_placeholder) && shown.query.empty());

  const auto next = unless_refused([&] { return url->follow(redirect); });
  if (!next) return;
  check_url(*next);
  require(next->secure || !url->secure);
  const bool keeps_user = !url->user.empty() && next->user == url->user;
  require(!keeps_user || next->origin() == url->origin() ||
          redirect.find(url->user) != std::string_view::npos);
}

void check_listing(const std::vector<remote::Entry>& entries) {
  for (const remote::Entry& entry : entries) {
    require(!entry.name.empty() && entry.name.find('/') == std::string::npos);
  }
}

void check_reply(std::string_view text) {
  if (const auto range = remote::parse_content_range(text)) {
    require(range->begin < range->end && range->end <= range->total.value_or(UINT64_MAX));
  }
  const std::string value(text);
  const remote::Reply reply{429, {{"link", value}, {"retry-after", value}, {"ratelimit", value}}};
  require(reply.next_link().size() <= text.size());
  const double wait = remote::wait_before_retry(0, reply);
  require(wait >= 0 && wait < 3600);
  require(remote::scrubbed(text, {"s3cr3t"}).find("s3cr3t") == std::string::npos);

  if (const auto page = unless_refused([&] { return remote::parse_s3_listing(text, "emb/"); })) {
    check_listing(page->entries);
  }
  if (const auto list = unless_refused([&] { return remote::parse_hub_listing(value, "emb/"); })) {
    check_listing(*list);
  }
}

}  // namespace

void check(std::string_view input) {
  const std::string_view address = input.substr(0, input.find('\n'));
  const std::string_view reply = input.substr(std::min(input.size(), address.size() + 1));
  check_address(address, reply);
  check_reply(reply);
}

}  // namespace shardwise::fuzz
