#include "formats/series.hpp"

#include <algorithm>
#include <ranges>
#include <unordered_map>

#include "base/fail.hpp"
#include "base/os/file.hpp"
#include "base/os/path.hpp"
#include "base/text.hpp"
#include "formats/numbered_name.hpp"
#include "formats/shard_names.hpp"

namespace shardwise {
namespace {

/// Stands for a number in a pattern, since no path can hold it.
constexpr std::string_view mark("\0", 1);
constexpr std::string_view separators = "_-. ";

bool comes_first(const std::string& a, const std::string& b) {
  const int order = compare_naturally(a, b);
  return order != 0 ? order < 0 : a < b;
}

std::string pattern_of(const std::string& text) {
  const NumberedName name(text);
  const auto index = name.index_of_total();
  std::string pattern = index ? name.replace_run(*index, mark) : name.replace_runs(mark);
  if (!name.runs().empty() && has_extension(pattern, ".npy"))
    pattern.replace(pattern.size() - 3, 3, "npy");
  return pattern;
}

std::string pattern_of(const Series& series) {
  if (!series.hex) return pattern_of(series.names.front());
  std::string text = series.names.front();
  for (const std::size_t run : std::views::reverse(series.hex->runs))
    text = NumberedName(text, 16).replace_run(run, "0");
  return pattern_of(text);
}

std::string fill(const std::string& pattern, std::string_view number) {
  std::string glob;
  for (const char c : escape_glob(pattern)) glob += c == mark[0] ? number : std::string_view(&c, 1);
  return glob;
}

/// A glob that tells a name from those whose numbers have other widths.
std::string glob_of_widths(const std::string& name) {
  std::string glob;
  for (const char c : escape_glob(name)) glob += is_digit(c) ? "[0-9]" : std::string(1, c);
  return glob;
}

/// "emb_{0..11}.npy"
std::string range_of(const std::string& first, const std::string& last) {
  const NumberedName low(first);
  const NumberedName high(last);
  const auto [a, b] = std::ranges::mismatch(low.runs(), high.runs());
  if (a == low.runs().end() || b == high.runs().end()) return first;
  return low.replace_run(static_cast<std::size_t>(a - low.runs().begin()),
                         fmt::format("{{{}..{}}}", *a, *b));
}

}  // namespace

bool Series::is_numbered() const {
  const NumberedName name(names.front());
  if (names.size() > 1 || name.index_of_total() || is_of_shards()) return true;
  if (name.runs().empty()) return false;
  // It takes x_0 or x-1 to look like the first of a series, and not x_v1 or x_768.
  const std::size_t last = name.runs().size() - 1;
  const std::string pattern = name.replace_run(last, mark);
  const std::size_t place = pattern.find(mark);
  return parse_unsigned(name.runs().back()).value_or(2) <= 1 && !name.is_in_date(last) &&
         pattern.rfind('.') == place + 1 &&
         (place == 0 || pattern[place - 1] == '_' || pattern[place - 1] == '-');
}

bool Series::is_of_shards() const { return !hex && shard_number(names.front()).has_value(); }

std::string Series::stem() const {
  if (!is_numbered()) return names.front().substr(0, names.front().rfind('.'));
  std::string pattern = pattern_of(*this);
  const NumberedName first(names.front());
  if (const auto index = first.index_of_total(); index && !hex) {
    pattern.erase(pattern.find(mark) + 1,
                  first.after(*index).size() + first.runs()[*index + 1].size());
  }
  std::string stem;
  for (const char c : pattern.substr(0, pattern.rfind('.'))) {
    if (c == mark[0]) {
      stem.erase(stem.find_last_not_of(separators) + 1);
    } else if (!stem.empty() || separators.find(c) == std::string_view::npos) {
      stem += c;
    }
  }
  return stem.empty() ? "*" : stem;
}

std::string Series::source(const std::string& folder,
                           const std::vector<std::string>& others) const {
  if (!is_numbered()) return os::join(folder, names.front());
  const std::string pattern = pattern_of(*this);
  for (const std::string& glob :
       {fill(pattern, "*"), fill(pattern, "[0-9]*"), fill(pattern, "*[0-9]"),
        fill(pattern, "[0-9]"), fill(pattern, "[0-9]*[0-9]"), glob_of_widths(names.front())}) {
    const auto matches = [&](const std::string& name) { return os::name_matches(glob, name); };
    if (std::ranges::all_of(names, matches) && std::ranges::none_of(others, matches))
      return os::join(escape_glob(folder), glob);
  }
  return hex ? os::join(escape_glob(folder), fill(pattern, "*"))
             : os::join(folder, range_of(names.front(), names.back()));
}

std::vector<Series> group_by_digits(const std::vector<std::string>& names) {
  std::vector<Series> all;
  std::unordered_map<std::string, std::size_t> by_pattern;
  for (const std::string& name : names) {
    const auto [found, is_new] = by_pattern.try_emplace(pattern_of(name), all.size());
    if (is_new) all.emplace_back();
    all[found->second].names.push_back(name);
  }
  return all;
}

std::vector<Series> group_into_series(std::vector<std::string> names) {
  std::ranges::sort(names, comes_first);
  std::vector<Series> all = group_by_digits(names);
  if (all.size() <= 1) return all;

  all.clear();
  for (HexGroup& group : find_hex_groups(names)) {
    if (group.kind == HexGroup::Kind::perhaps) continue;
    Series& series = all.emplace_back();
    for (const std::size_t i : group.members) series.names.push_back(std::exchange(names[i], {}));
    series.hex = std::move(group);
  }
  std::erase(names, "");
  std::ranges::move(group_by_digits(names), std::back_inserter(all));
  std::ranges::sort(all, comes_first, [](const Series& series) -> const std::string& {
    return series.names.front();
  });
  return all;
}

void sort_paths(std::vector<std::string>& paths) {
  std::ranges::sort(paths, comes_first);
  if (group_by_digits(paths).size() <= 1) return;
  for (const HexGroup& group : find_hex_groups(paths)) {
    std::vector<std::string> in_order;
    in_order.reserve(group.members.size());
    for (const std::size_t i : group.members) in_order.push_back(std::move(paths[i]));
    std::vector<std::size_t> places = group.members;
    std::ranges::sort(places);
    for (std::size_t i = 0; i < places.size(); ++i) paths[places[i]] = std::move(in_order[i]);
  }
}

void require_no_twins(const std::string& folder, const Series& series) {
  if (series.hex) return;
  const auto number = [](std::string_view name) {  // The extension's case may differ.
    return name.substr(0, name.size() - (has_extension(name, ".npy") ? 4 : 0));
  };
  const auto same = [&](const std::string& a, const std::string& b) {
    return compare_naturally(number(a), number(b)) == 0;
  };
  const auto twin = std::ranges::adjacent_find(series.names, same);
  if (twin == series.names.end()) return;
  const auto& [first, second] = std::minmax(twin[0], twin[1]);
  fail_on(os::join(folder, first),
          "and {} have the same number, so their order is ambiguous.\nRemove one, or choose with a "
          "glob such as {}.",
          os::join(folder, second),
          shell_path(os::join(escape_glob(folder), glob_of_widths(first))));
}

std::string escape_glob(const std::string& path) {
  std::string escaped;
  for (const char c : path) {
    if (c == '*' || c == '?' || c == '[' || c == '\\') escaped += '\\';
    escaped += c;
  }
  return escaped;
}

}  // namespace shardwise
