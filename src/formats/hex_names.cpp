#include "formats/hex_names.hpp"

#include <algorithm>
#include <map>
#include <optional>
#include <set>

#include "base/text.hpp"
#include "formats/numbered_name.hpp"

namespace shardwise {
namespace {

using HexKind = HexGroup::Kind;
/// One run of each name, in lower case.
using Column = std::vector<std::string>;

constexpr std::string_view run_mark("\0", 1);

bool has_digit(std::string_view text) { return std::ranges::any_of(text, is_digit); }

/// Also "ed7" and "ed12", as in "seed7" and "seed12".
bool is_decimal(const Column& column) {
  const std::string form = NumberedName(column.front()).replace_runs(run_mark);
  return std::ranges::all_of(column, [&](const std::string& run) {
    return NumberedName(run).replace_runs(run_mark) == form;
  });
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

/// As offsets are: from zero, or evenly spaced.
bool is_regular(const Column& column) {
  std::set<std::uint64_t> all;
  for (const std::string& run : column) all.insert(parse_unsigned(run, 16).value_or(1));
  if (all.size() < 3) return all.contains(0);
  auto next = all.begin();
  const std::uint64_t first = *next++;
  const std::uint64_t second = *next++;
  return first == 0 || *next - second == second - first;
}

/// Among many random ids, a few are neighbours by chance.
bool is_dense(const Column& column) {
  std::set<std::uint64_t> all;
  for (const std::string& run : column) all.insert(parse_unsigned(run, 16).value_or(0));
  const auto steps =
      std::ranges::count_if(all, [&](auto value) { return all.contains(value + 1); });
  return 3 * static_cast<std::size_t>(steps) >= all.size();
}

/// A padded number varies in few places, or else mostly begins with a zero.
bool is_hash(const Column& column) {
  const auto varies = [](const std::string& digits) {
    return digits.find_first_not_of(digits.front()) != std::string::npos;
  };
  const auto padded = std::ranges::count_if(column, [](const auto& run) { return run[0] == '0'; });
  // It takes many short ones to tell them from numbers.
  const std::size_t fewest_places = column.size() >= 32 && !is_dense(column) ? 3 : 5;
  return has_one_width(column) && count_places(column, varies) >= fewest_places &&
         2 * static_cast<std::size_t>(padded) <= column.size();
}

/// Whether some run that ends in one of `lasts` is followed by the next number.
bool steps_after(const Column& column, std::string_view lasts) {
  std::set<std::optional<std::uint64_t>> all;
  for (const std::string& run : column) all.insert(parse_unsigned(run, 16));
  return std::ranges::any_of(column, [&](const std::string& run) {
    const auto value = parse_unsigned(run, 16);
    return value && lasts.find(run.back()) != std::string_view::npos && all.contains(*value + 1);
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

bool is_counter(const Column& column) {
  if (is_hash(column)) return is_regular(column) && has_letters_for_digits(column);
  return is_dense(column) && (steps_after(column, "9") ||
                              (has_letters_for_digits(column) && steps_after(column, "abcdef")));
}

/// By value in the runs that are `numbers`, and otherwise in natural order.
void sort_members(const std::vector<NumberedName>& names, const std::set<std::size_t>& numbers,
                  std::vector<std::size_t>& members) {
  std::ranges::stable_sort(members, [&](std::size_t a, std::size_t b) {
    for (std::size_t run = 0; run < names[a].runs().size(); ++run) {
      const std::string_view x = names[a].runs()[run];
      const std::string_view y = names[b].runs()[run];
      if (numbers.contains(run) && x.size() != y.size()) return x.size() < y.size();
      const int order =
          numbers.contains(run) ? to_lower(x).compare(to_lower(y)) : compare_naturally(x, y);
      if (order != 0) return order < 0;
    }
    return false;
  });
}

std::optional<HexGroup> classify(const std::vector<NumberedName>& names,
                                 std::vector<std::size_t> members) {
  HexGroup group{HexKind::counter, std::move(members), {}};
  std::set<std::size_t> numbers;
  bool all_numbers = true;
  for (std::size_t run = 0; run < names[group.members.front()].runs().size(); ++run) {
    Column column;
    for (const std::size_t i : group.members) column.push_back(to_lower(names[i].runs()[run]));
    if (is_decimal(column)) continue;
    group.runs.push_back(run);
    if (is_hash(column) && !is_regular(column)) {
      group.hashes.push_back(run);
      continue;
    }
    numbers.insert(run);
    if (is_counter(column)) continue;
    if (!group.hashes.empty()) group.hashes.push_back(run);  // As the rest of a UUID is.
    group.kind = HexKind::perhaps;
    all_numbers = all_numbers && has_letters_for_digits(column);
  }
  if (!group.hashes.empty()) {
    group.kind = HexKind::hashes;
  } else if (group.runs.empty() || !all_numbers) {
    return std::nullopt;
  }
  if (!numbers.empty()) sort_members(names, numbers, group.members);
  return group;
}

}  // namespace

std::vector<HexGroup> find_hex_groups(const std::vector<std::string>& names) {
  std::vector<NumberedName> parsed;
  std::map<std::string, std::vector<std::size_t>> alike;
  for (const std::string& name : names) {
    alike[NumberedName(name, 16).replace_runs(run_mark)].push_back(parsed.size());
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
        words[i].append(parsed[members[i]].runs()[run]).append(run_mark);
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
