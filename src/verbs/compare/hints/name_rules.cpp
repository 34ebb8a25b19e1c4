#include "verbs/compare/hints/name_rules.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <string_view>

#include "base/os/file.hpp"
#include "base/text.hpp"

namespace shardwise {
namespace {

using Views = std::vector<std::string_view>;

bool is_separator(char c) { return c == '.' || c == '/'; }

Views numbers_in(std::string_view name) {
  Views numbers;
  for (std::size_t at = 0; at < name.size();) {
    std::size_t end = at;
    while (end < name.size() && is_digit(name[end])) ++end;
    if (end > at) numbers.push_back(name.substr(at, end - at));
    at = end + 1;
  }
  return numbers;
}

/// What lies before, between and after some of a name's numbers.
Views text_around(std::string_view name, const Views& numbers) {
  Views pieces;
  std::size_t at = 0;
  for (const std::string_view number : numbers) {
    const auto start = static_cast<std::size_t>(number.data() - name.data());
    pieces.push_back(name.substr(at, start - at));
    at = start + number.size();
  }
  pieces.push_back(name.substr(at));
  return pieces;
}

/// Each name, cut at the numbers that both have in the same order.
std::pair<Views, Views> cut_at_shared_numbers(std::string_view from, std::string_view to) {
  const Views theirs = numbers_in(to);
  Views shared_from;
  Views shared_to;
  auto next = theirs.begin();
  for (const std::string_view number : numbers_in(from)) {
    const auto found = std::find(next, theirs.end(), number);
    if (found == theirs.end()) continue;
    shared_from.push_back(number);
    shared_to.push_back(*found);
    next = found + 1;
  }
  return {text_around(from, shared_from), text_around(to, shared_to)};
}

std::string with_backslashes(std::string_view text, std::string_view special) {
  std::string result;
  for (const char c : text) {
    if (special.find(c) != npos) result += '\\';
    result += c;
  }
  return result;
}

std::string as_expression(std::string_view text) {
  return with_backslashes(text, R"(\^$.|?*+()[]{})");
}

std::string as_replacement(std::string_view text) { return with_backslashes(text, "\\"); }

/// The length of the first word, with the separator that ends it.
std::size_t first_word(std::string_view text) {
  const auto* end = std::ranges::find_if(text, is_separator);
  return std::min(text.size(), static_cast<std::size_t>(end - text.begin()) + 1);
}

/// The length of the last word, with the separator before it.
std::size_t last_word(std::string_view text) {
  const std::size_t at = text.find_last_of("./");
  return at == npos ? text.size() : text.size() - at;
}

/// The rule for one piece of a name: the whole words that differ, and with `context` one word more.
std::pair<std::string, std::string> rule_for_piece(std::string_view from, std::string_view to,
                                                   bool at_start, bool at_end, bool context) {
  std::size_t head = 0;
  while (head < from.size()) {
    const std::string_view word = from.substr(head, first_word(from.substr(head)));
    if (!is_separator(word.back()) || !to.substr(head).starts_with(word)) break;
    head += word.size();
  }
  // The shorter side of a change to the start of a name keeps no separator for the tail to take.
  const std::string_view shorter = (from.size() < to.size() ? from : to).substr(head);
  const std::string_view longer = (from.size() < to.size() ? to : from).substr(head);
  std::size_t tail = 0;
  if (longer.ends_with(shorter) && is_separator(longer[longer.size() - shorter.size() - 1])) {
    tail = shorter.size();
  }
  while (tail < shorter.size()) {
    const std::string_view rest = shorter.substr(0, shorter.size() - tail);
    const std::string_view word = rest.substr(rest.size() - last_word(rest));
    if (!is_separator(word.front()) || !longer.substr(0, longer.size() - tail).ends_with(word))
      break;
    tail += word.size();
  }
  if (context || (head + tail == from.size() && (head > 0 || !at_start))) {
    const bool is_prefix = head == 0 && at_start;
    if (!is_prefix && head > 0) head -= std::min(head, last_word(from.substr(0, head - 1)) + 1);
    tail -= first_word(from.substr(from.size() - tail));
  }
  const std::string_view old = from.substr(head, from.size() - head - tail);
  const auto edge = [](bool is_anchored, const char* anchor, bool is_word) {
    return is_anchored ? anchor : is_word ? "\\b" : "";
  };
  const bool has_text = !old.empty();
  return {
      fmt::format(
          "{}{}{}",
          edge(head == 0 && at_start, "^", head > 0 && has_text && is_alphanumeric(old.front())),
          as_expression(old),
          edge(tail == 0 && at_end, "$", tail > 0 && has_text && is_alphanumeric(old.back()))),
      as_replacement(to.substr(head, to.size() - head - tail))};
}

/// Shell patterns for a name, from the most general.
std::vector<std::string> patterns_like(const std::string& name) {
  std::vector<std::string> patterns{"*"};
  if (name.find_first_of("*?[\\") != npos) return patterns;
  for (std::size_t at = name.size(); at-- > 0;) {
    if (is_separator(name[at])) patterns.push_back('*' + name.substr(at));
  }
  std::string open_numbers;
  for (const std::string_view piece : text_around(name, numbers_in(name)))
    open_numbers += std::string(piece) + '*';
  open_numbers.pop_back();
  patterns.push_back(std::move(open_numbers));
  return patterns;
}

}  // namespace

std::vector<RenameRules> rules_between(const std::string& from, const std::string& to) {
  const auto [ours, theirs] = cut_at_shared_numbers(from, to);
  std::vector<RenameRules> ways;
  for (const bool context : {false, true}) {
    RenameRules& rules = ways.emplace_back();
    for (std::size_t i = 0; i < ours.size(); ++i) {
      if (ours[i] == theirs[i]) continue;
      rules.push_back(rule_for_piece(ours[i], theirs[i], i == 0, i + 1 == ours.size(), context));
    }
  }
  std::string expression = '^' + as_expression(ours.front());
  std::string text = as_replacement(theirs.front());
  for (std::size_t i = 1; i < ours.size(); ++i) {
    expression += R"((\d+))" + as_expression(ours[i]);
    text += fmt::format("\\{}{}", i, as_replacement(theirs[i]));
  }
  ways.push_back({{expression + '$', text}});
  ways.push_back({{'^' + as_expression(from) + '$', as_replacement(to)}});
  return ways;
}

std::size_t name_likeness(const std::string& a, const std::string& b) {
  const Views ours = numbers_in(a);
  const Views theirs = numbers_in(b);
  const auto shared = [](auto a_begin, auto a_end, auto b_begin, auto b_end) {
    return static_cast<std::size_t>(std::mismatch(a_begin, a_end, b_begin, b_end).first - a_begin);
  };
  return 4096 * shared(ours.begin(), ours.end(), theirs.begin(), theirs.end()) +
         shared(a.begin(), a.end(), b.begin(), b.end()) +
         shared(a.rbegin(), a.rend(), b.rbegin(), b.rend());
}

std::string literal_pattern(const std::string& name) {
  std::string pattern;
  for (const char c : name) {
    if (std::string_view("*?[\\").find(c) != npos) pattern += '\\';
    pattern += c;
  }
  return pattern;
}

std::vector<std::string> patterns_for(const std::vector<std::string>& wanted,
                                      const std::vector<std::string>& others) {
  // Past this many, a pattern is not worth a pass over all the names.
  constexpr std::size_t most_patterns = 64;
  if (wanted.size() == 1) return wanted;
  std::vector<std::string> patterns;
  std::vector<std::string> plain;
  for (const std::string& name : wanted) {
    const auto covers = [&](const std::string& pattern) { return os::name_matches(pattern, name); };
    if (std::ranges::any_of(patterns, covers)) continue;
    const auto is_safe = [&](const std::string& pattern) {
      return std::ranges::none_of(
          others, [&](const std::string& other) { return os::name_matches(pattern, other); });
    };
    const auto candidates = patterns.size() + plain.size() < most_patterns
                                ? patterns_like(name)
                                : std::vector<std::string>{};
    const auto found = std::ranges::find_if(candidates, is_safe);
    if (found == candidates.end()) {
      plain.push_back(name);
    } else {
      patterns.push_back(*found);
    }
  }
  patterns.insert(patterns.end(), plain.begin(), plain.end());
  return patterns;
}

}  // namespace shardwise
