#include "base/scheme.hpp"

#include <algorithm>
#include <array>
#include <optional>

#include "base/text.hpp"

namespace shardwise {
namespace {

constexpr std::string_view word_ends = " \t\r\n\"";
/// After an address, these belong to the sentence.
constexpr std::string_view punctuation = ".,:;')";
/// How far a password is looked for, so that a long text takes linear time.
constexpr std::size_t longest_user = 4096;

std::string_view first_word(std::string_view text) {
  return text.substr(0, text.find_first_of(word_ends));
}

std::string_view without_punctuation(std::string_view word) {
  return word.substr(0, word.find_last_not_of(punctuation) + 1);
}

bool is_host(std::string_view authority) {
  const std::size_t colon = authority.find(':');
  return colon == npos || authority.starts_with('[') ||
         parse_unsigned(authority.substr(colon + 1)).has_value();
}

/// "u:123" is a host and a port, but it may also be a user and the start of a password.
bool may_begin_password(std::string_view authority) {
  const std::string name = to_lower(authority.substr(0, authority.find(':')));
  const bool is_numeric = name.starts_with('[') ||
                          (name.find('.') != npos && name.find_first_not_of("0123456789.") == npos);
  return name.size() < authority.size() && !is_numeric && name != "localhost";
}

struct Scheme {
  /// Where the user or the host begins.
  std::size_t end;
  bool has_colon;
  /// In a bucket or a repository, a question mark may be a wildcard.
  bool has_wildcards;
};

/// The first scheme at or after `from`. Any name counts if "://" follows. One of ours also counts
/// if those marks are mistyped, as in "https:/" or "s3//".
std::optional<Scheme> find_scheme(std::string_view text, std::size_t from) {
  for (std::size_t mark = text.find_first_of(":;/", from); mark != npos;
       mark = text.find_first_of(":;/", mark + 1)) {
    std::size_t begin = mark;
    while (begin > from && is_alphanumeric(text[begin - 1])) --begin;
    if (begin == mark) continue;
    const std::string name = to_lower(text.substr(begin, mark - begin));
    const bool is_web = name.ends_with("http") || name.ends_with("https");
    const bool is_store = name == "hf" || name == "s3";
    const bool has_colon = text[mark] != '/';
    const std::size_t after = mark + (has_colon ? 1 : 0);
    const std::size_t end = std::min(text.find_first_not_of("/\\", after), text.size());
    const std::size_t marks = end - mark;
    if (marks >= 3 ? has_colon || is_web || is_store : marks == 2 && (is_web || is_store)) {
      return Scheme{end, has_colon, is_store};
    }
  }
  return std::nullopt;
}

/// As `user_length`, where the address is followed by other text.
std::size_t user_length_in_text(std::string_view rest) {
  rest = rest.substr(0, longest_user);
  rest = rest.substr(0, rest.find('\n'));
  const std::string_view word = first_word(rest);
  const std::string_view bare = without_punctuation(word);
  if (const std::size_t length = user_length(bare)) return length;
  const std::string_view authority = bare.substr(0, bare.find_first_of("/?#"));
  // An excerpt may stop before the @.
  if (word.substr(bare.size()).find("...") != npos && (authority == bare || !is_host(authority))) {
    return bare.size();
  }
  // The password may hold a space or a quote.
  const std::size_t at = is_host(authority) ? npos : rest.find('@');
  return at == npos ? 0 : at + first_word(rest.substr(at)).rfind('@') + 1;
}

std::string without_users(std::string_view text) {
  std::string kept;
  std::size_t at = 0;
  while (const auto scheme = find_scheme(text, at)) {
    kept += text.substr(at, scheme->end - at);
    const std::string_view rest = text.substr(scheme->end);
    const std::string_view user = rest.substr(0, user_length_in_text(rest));
    kept += in_place_of_user(user);
    at = scheme->end + user.size();
  }
  return kept.append(text.substr(at));
}

/// With no scheme to go by, only the whole of "USER:PASSWORD@HOST.DOMAIN/" counts.
std::string without_bare_users(std::string_view text) {
  std::string kept;
  for (std::size_t at = text.find('@'); at != npos; at = text.find('@')) {
    kept += text.substr(0, at + 1);
    text.remove_prefix(at + 1);
    const auto* end = std::ranges::find_if_not(
        text, [](char c) { return is_alphanumeric(c) || c == '.' || c == '-' || c == ':'; });
    const std::string_view host(text.begin(), end);
    if (end == text.end() || *end != '/' || host.find_first_of(".:") == npos) continue;
    const std::size_t word = kept.find_last_of(" \t\r\n\"/") + 1;
    const std::size_t colon = kept.find(':', word);
    if (colon == npos) continue;
    const std::size_t lead = kept.find_last_of("='", colon) + 1;
    kept.resize(std::max(word, lead));
  }
  return kept.append(text);
}

bool names_a_secret(std::string_view query) {
  constexpr auto hints = std::to_array<std::string_view>({"sig", "token", "key", "secret", "pass"});
  const std::string lower = to_lower(query.substr(0, query.rfind('=')));
  return std::ranges::any_of(hints, [&](auto hint) { return lower.find(hint) != npos; });
}

/// Where the word's query begins, or `npos`. An earlier address may have had a space in it.
std::size_t find_query(std::string_view word, bool follows_address) {
  const auto scheme = find_scheme(word, 0);
  if (scheme && !scheme->has_wildcards) return word.find_first_of("?#", scheme->end);
  const std::size_t mark = word.find('?');
  if (word.find('=', mark) == npos) return npos;
  return scheme || follows_address || names_a_secret(word.substr(mark)) ? mark : npos;
}

std::string without_queries(std::string_view text) {
  std::string kept;
  bool follows_address = false;
  while (!text.empty()) {
    const std::string_view word = without_punctuation(first_word(text));
    kept += word.substr(0, find_query(word, follows_address));
    follows_address = follows_address || find_scheme(word, 0);
    text.remove_prefix(word.size());
    const std::string_view gap = text.substr(0, first_word(text).size() + 1);
    kept += gap;
    text.remove_prefix(gap.size());
  }
  return kept;
}

}  // namespace

std::string_view scheme_of(std::string_view text) {
  for (const std::string_view scheme : {"http", "https", "hf", "s3"}) {
    if (to_lower(text.substr(0, scheme.size())) == scheme &&
        text.substr(scheme.size()).starts_with("://")) {
      return scheme;
    }
  }
  return {};
}

bool resembles_address(std::string_view path) {
  const auto scheme = find_scheme(path, 0);
  return (scheme && scheme->has_colon) || without_bare_users(without_users(path)) != path;
}

std::size_t user_length(std::string_view rest) {
  const std::string_view authority = rest.substr(0, rest.find_first_of("/?#"));
  if (const std::size_t at = authority.rfind('@'); at != npos) return at + 1;
  if (!is_host(authority)) return rest.rfind('@') + 1;
  return may_begin_password(authority) ? rest.substr(0, rest.find_first_of("?#")).rfind('@') + 1
                                       : 0;
}

std::string_view in_place_of_user(std::string_view user) {
  constexpr std::string_view mark = "[hidden]@";
  const std::size_t slash = user.find('/');
  return user == mark || (slash != npos && is_host(user.substr(0, slash))) ? mark : "";
}

std::string without_secrets(std::string_view text) {
  if (text.find_first_of("@?#") == npos && text.find("...") == npos) return std::string(text);
  return without_queries(without_bare_users(without_users(text)));
}

}  // namespace shardwise
