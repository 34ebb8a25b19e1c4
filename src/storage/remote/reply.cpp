#include "storage/remote/reply.hpp"

#include <algorithm>
#include <array>

#include "base/arithmetic.hpp"
#include "base/text.hpp"

namespace shardwise::remote {
namespace {

/// The `t` of `"resolvers";r=0;t=SECONDS`. Of several quotas, the one that is spent counts.
std::optional<std::uint64_t> seconds_until_reset(std::string_view rate_limit) {
  std::optional<std::uint64_t> result;
  for (const std::string_view quota : split(rate_limit, ',')) {
    std::optional<std::uint64_t> seconds;
    bool is_spent = false;
    for (const std::string_view part : split(quota, ';')) {
      if (trim(part).starts_with("t=")) seconds = parse_unsigned(trim(part).substr(2));
      is_spent |= trim(part) == "r=0";
    }
    if (seconds && (is_spent || !result)) result = seconds;
  }
  return result;
}

}  // namespace

std::string_view Reply::header(std::string_view name) const {
  for (const auto& [key, value] : headers) {
    if (key == name) return value;
  }
  return {};
}

std::string_view Reply::next_link() const {
  for (const auto& [key, value] : headers) {
    if (key != "link") continue;
    for (const std::string_view link : split(value, '<')) {
      const std::size_t close = link.find('>');
      if (close == npos) continue;
      std::string parameters = to_lower(link.substr(close + 1));
      std::erase_if(parameters, [](char c) { return c == '"' || c == ' ' || c == ','; });
      const auto parts = split(parameters, ';');
      if (std::ranges::find(parts, "rel=next") != parts.end()) return link.substr(0, close);
    }
  }
  return {};
}

std::string Reply::status_text() const {
  static constexpr auto names =
      std::to_array<std::pair<int, std::string_view>>({{400, "Bad Request"},
                                                       {401, "Unauthorized"},
                                                       {403, "Forbidden"},
                                                       {404, "Not Found"},
                                                       {407, "Proxy Authentication Required"},
                                                       {408, "Request Timeout"},
                                                       {429, "Too Many Requests"},
                                                       {500, "Internal Server Error"},
                                                       {502, "Bad Gateway"},
                                                       {503, "Service Unavailable"},
                                                       {504, "Gateway Timeout"}});
  for (const auto& [code, name] : names) {
    if (code == status) return fmt::format("HTTP {} ({})", status, name);
  }
  return fmt::format("HTTP {}", status);
}

bool Reply::is_transient() const {
  // 501 and 505 say that the server will never do this.
  return status == 408 || status == 429 || (status / 100 == 5 && status != 501 && status != 505);
}

double wait_before_retry(std::uint64_t earlier_failures, const Reply& reply) {
  constexpr std::uint64_t longest = 300;  // The Hub counts its quotas in windows of five minutes.
  auto asked = reply.status == 429 ? seconds_until_reset(reply.header("ratelimit")) : std::nullopt;
  if (!asked) asked = parse_unsigned(reply.header("retry-after"));
  if (asked) return static_cast<double>(std::min(*asked, longest) + 1);
  return 1 << std::min<std::uint64_t>(earlier_failures, 3);
}

std::optional<ContentRange> parse_content_range(std::string_view text) {
  constexpr std::string_view unit = "bytes ";
  if (to_lower(text.substr(0, unit.size())) != unit) return std::nullopt;
  const auto halves = split(trim(text.substr(unit.size())), '/');
  const auto ends = split(halves[0], '-');
  if (halves.size() != 2 || ends.size() != 2) return std::nullopt;
  const auto first = parse_unsigned(ends[0]);
  const auto last = parse_unsigned(ends[1]);
  const auto total = parse_unsigned(halves[1]);
  if (!first || !last || (!total && halves[1] != "*")) return std::nullopt;
  if (*first > *last || *last >= total.value_or(max_size) || total > max_size) return std::nullopt;
  return ContentRange{*first, *last + 1, total};
}

std::string scrubbed(std::string_view text, const std::vector<std::string>& secrets) {
  constexpr std::size_t longest = 240;
  std::string clean;
  while (!text.empty() && clean.size() < longest) {
    std::size_t hidden = 0;
    for (const std::string& secret : secrets) {
      if (text.starts_with(secret)) hidden = std::max(hidden, secret.size());
    }
    for (const std::string_view mark : {"Bearer ", "Basic ", "Signature=", "?"}) {
      if (!text.starts_with(mark)) continue;
      const std::size_t end = std::min(text.find(' ', mark.size()), text.size());
      if (end > mark.size()) hidden = std::max(hidden, end);
    }
    clean += hidden > 0 ? "[hidden]" : text.substr(0, 1);
    text.remove_prefix(std::max<std::size_t>(hidden, 1));
  }
  // Bytes that are not ASCII may not be text at all, and a message must be.
  std::ranges::replace_if(
      clean, [](char c) { return static_cast<unsigned char>(c) >= 0x80; }, '?');
  return printable(clean) + (text.empty() ? "" : "...");
}

}  // namespace shardwise::remote
