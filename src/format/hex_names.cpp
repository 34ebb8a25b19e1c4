#include "format/hex_names.hpp"

#include <algorithm>
#include <map>
#include <optional>
#include <set>

#include "core/text.hpp"
#include "format/numbered_name.hpp"

namespace shardwise {
namespace {

using Kind = HexGroup::Kind;
/// One run of each name, in lower case.
using Column = std::vector<std::string>;

constexpr std::string_view mark("\0", 1);

bool has_digit(std::string_view text) { return std::ranges::any_of(text, is_digit); }

/// Also "ed7" and "ed12", as in "seed7" and "seed12".
bool is_decimal(const Column& column) {
  const std::string form = NumberedName(column.front()).replace_runs(mark);
  return std::ranges::all_of(
      column, [&](const std::string& run) { return NumberedName(run).replace_runs(mark) == form; });
}

bool has_one_width(const Column& column) {
  return std::ranges::all_of(
      column, [&](const std::string& run) { return run.size() == column.front().size(); });
}

/// How many places pass `test`, which takes all that stands in one place.
template <class Test>
std::size_t count_places(const Column& column, const Test& test) {
  std::size_t count = 0;
  for (std::size_t place = 0; place < column.front().size(); ++place) {
    std::string digits;
    for (const std::string& run : column) digits += run[place];
    if (test(digits)) ++count;
  }
  return count;
}

/// A padded number varies in few places, or else mostly begins with a zero.
bool is_hash(const Column& column) {
  const auto varies = [](const std::string& digits) {
    return digits.find_first_not_of(digits.front()) != std::string::npos;
  };
  const auto padded = std::ranges::count_if(column, [](const auto& run) { return run[0] == '0'; });
  return has_one_width(column) && count_places(column, varies) >= 5 &&
         2 * static_cast<std::size_t>(padded) <= column.size();
}

bool steps_from_nine_to_a(const Column& column) {
  const std::set<std::string> all(column.begin(), column.end());
  return std::ranges::any_of(all, [&](const std::string& run) {
    return run.ends_with('9') && all.contains(run.substr(0, run.size() - 1) + 'a');
  });
}

/// False for "2, 2b, 10" and for "a0, a1, b0".
bool has_letters_for_digits(const Column& column) {
  if (!has_one_width(column)) {
    const auto begins_with_digit = [](const std::string& run) { return is_digit(run[0]); };
    return std::ranges::any_of(column, begins_with_digit) &&
           !std::ranges::all_of(column, begins_with_digit);
  }
  return count_places(column, [](const std::string& digits) {
           return has_digit(digits) && !std::ranges::all_of(digits, is_digit);
         }) > 0;
}

std::optional<HexGroup> classify(const std::vector<NumberedName>& names,
                                 std::vector<std::size_t> members) {
  HexGroup group{Kind::counter, std::move(members), {}};
  bool any_hash = false;
  bool all_numbers = true;
  for (std::size_t run = 0; run < names[group.members.front()].runs().size(); ++run) {
    Column column;
    for (const std::size_t i : group.members) column.push_back(to_lower(names[i].runs()[run]));
    if (is_decimal(column)) continue;
    group.runs.push_back(run);
    any_hash = any_hash || is_hash(column);
    if (steps_from_nine_to_a(column)) continue;
    group.kind = Kind::perhaps;
    all_numbers = all_numbers && has_letters_for_digits(column);
  }
  if (any_hash) {  // The short runs beside one are the rest of a UUID.
    group.kind = Kind::hashes;
    return group;
  }
  if (group.runs.empty() || !all_numbers) return std::nullopt;
  const auto by_value = [](std::string_view a, std::string_view b) {
    return a.size() != b.size() ? a.size() < b.size() : to_lower(a) < to_lower(b);
  };
  std::ranges::stable_sort(group.members, [&](std::size_t a, std::size_t b) {
    return std::ranges::lexicographical_compare(names[a].runs(), names[b].runs(), by_value);
  });
  return group;
}

}  // namespace

std::vector<HexGroup> find_hex_groups(const std::vector<std::string>& names) {
  std::vector<NumberedName> parsed;
  std::map<std::string, std::vector<std::size_t>> alike;
  for (const std::string& name : names) {
    alike[NumberedName(name, 16).replace_runs(mark)].push_back(parsed.size());
    parsed.emplace_back(name, 16);
  }
  std::vector<HexGroup> groups;
  for (const auto& [pattern, members] : alike) {
    // A run that never has a digit is a word, and tells "a_0f" from "b_0f".
    std::vector<std::string> words(members.size());
    for (std::size_t run = 0; run < parsed[members.front()].runs().size(); ++run) {
      if (std::ranges::any_of(members, [&](auto i) { return has_digit(parsed[i].runs()[run]); }))
        continue;
      for (std::size_t i = 0; i < members.size(); ++i)
        words[i].append(parsed[members[i]].runs()[run]).append(mark);
    }
    std::map<std::string_view, std::vector<std::size_t>> by_words;
    for (std::size_t i = 0; i < members.size(); ++i) by_words[words[i]].push_back(members[i]);
    for (auto& [word, same] : by_words) {
      if (auto group = classify(parsed, std::move(same))) groups.push_back(std::move(*group));
    }
  }
  return groups;
}

}  // namespace shardwise
