#include "formats/holes.hpp"

#include <algorithm>
#include <map>
#include <ranges>
#include <set>
#include <span>

#include "base/arithmetic.hpp"
#include "base/os/file.hpp"
#include "base/os/path.hpp"
#include "base/text.hpp"
#include "formats/numbered_name.hpp"
#include "formats/shard_names.hpp"

namespace shardwise {
namespace {

using Names = std::span<const NumberedName>;

/// A longer stretch in which every number is excused was not left out by accident.
constexpr std::uint64_t most_excused = 100'000;

class HoleFinder {
 public:
  HoleFinder(const std::string& folder, const IsExcused& is_excused,
             std::vector<std::size_t> hex_runs = {})
      : folder_(folder),
        is_excused_(is_excused),
        hex_runs_(std::move(hex_runs)),
        base_(hex_runs_.empty() ? 10 : 16) {}

  /// Names that differ only in their runs, in order.
  void check(const std::vector<std::string>& texts) {
    std::vector<NumberedName> names;
    names.reserve(texts.size());
    for (const std::string& text : texts) names.emplace_back(text, base_);
    const NumberedName& first = names.front();
    for (std::size_t run = 0; run < first.runs().size(); ++run) {
      std::string_view letters =
          first.runs()[run].substr(0, first.runs()[run].find_first_of("0123456789"));
      for (const NumberedName& name : names) {
        const std::string_view own = name.runs().at(run);
        while (!letters.empty() && (own == letters || !own.starts_with(letters)))
          letters.remove_suffix(1);
      }
      letters_.push_back(letters.size());
    }
    if (const auto index = base_ == 10 ? first.index_of_total() : std::nullopt) {
      require_total(names, *index);
    } else if (base_ == 10 && shard_number(first.text())) {
      require_count(names, 0, 0, "shards");
    } else {
      check_grid({names}, varying_runs(names));
    }
  }

 private:
  [[nodiscard]] bool is_hex(std::size_t run) const {
    return std::ranges::count(hex_runs_, run) > 0;
  }

  [[nodiscard]] std::uint64_t value(const NumberedName& name, std::size_t run) const {
    return std::min(parse_unsigned(name.runs()[run].substr(letters_[run]), is_hex(run) ? 16 : 10)
                        .value_or(max_size),
                    max_size);
  }

  static std::vector<std::size_t> varying_runs(Names names) {
    std::vector<std::size_t> runs;
    for (std::size_t run = 0; run < names.front().runs().size(); ++run) {
      const auto differs = [&](const NumberedName& name) {
        return compare_naturally(name.runs().at(run), names.front().runs()[run]) != 0;
      };
      if (std::ranges::any_of(names, differs)) runs.push_back(run);
    }
    return runs;
  }

  /// Each group's names agree up to the first of `runs`.
  void check_grid(std::vector<Names> groups, const std::vector<std::size_t>& runs) const {
    for (const std::size_t run : runs) {
      std::erase_if(groups, [&](Names group) { return check_ranges(group, run); });
      std::vector<Names> smaller;
      std::vector<NumberedName> all;  // One name for each of them.
      for (const Names group : groups) {
        for (auto begin = group.begin(); begin != group.end();) {
          const auto end = std::find_if(begin, group.end(), [&](const NumberedName& name) {
            return compare_naturally(name.runs()[run], begin->runs()[run]) != 0;
          });
          all.push_back(*begin);
          smaller.emplace_back(std::exchange(begin, end), end);
        }
      }
      check_counter(groups, std::move(all), run);
      groups = std::move(smaller);
    }
  }

  void check_counter(const std::vector<Names>& groups, std::vector<NumberedName> all,
                     std::size_t run) const {
    const auto is_date = [&](const NumberedName& name) { return name.is_in_date(run); };
    const auto is_hash = [&](const NumberedName& name) { return name.is_in_hash(run); };
    if (all.empty() || (!is_hex(run) &&
                        (std::ranges::all_of(all, is_date) || std::ranges::any_of(all, is_hash)))) {
      return;
    }
    const auto number = [&](const NumberedName& name) { return value(name, run); };
    std::ranges::stable_sort(all, {}, number);
    const auto some_step_is = [&](std::uint64_t step) {
      const auto is_step = [step](std::uint64_t a, std::uint64_t b) { return b == a + step; };
      return std::ranges::adjacent_find(all, is_step, number) != all.end();
    };
    const std::uint64_t lowest = number(all.front());
    if (!some_step_is(1) && number(all.back()) > 9) return;
    if (groups.size() == 1) {
      require_count(all, run, lowest, "the files");
    } else if (!some_step_is(0)) {  // One count may run through all the groups.
      if (lowest <= 1 && some_step_is(1)) require_count(all, run, lowest, "the files");
    } else if (all.size() > groups.size()) {  // Otherwise the number only describes its group.
      for (const Names group : groups) require_count(group, run, lowest, "the files");
    }
  }

  /// False unless this run and the next are where ranges begin and end, as in "emb_0_1000".
  [[nodiscard]] bool check_ranges(Names names, std::size_t run) const {
    const NumberedName& first = names.front();
    if (names.size() < 2 || run + 1 >= first.runs().size() || base_ != 10) return false;
    const std::string_view between = first.after(run);
    const bool is_mark = between.size() <= 2 && between.find_first_not_of("_-.:,") > 1;
    const auto is_date = [&](const NumberedName& name) { return name.is_in_date(run); };
    if ((!is_mark && between != "to" && between != "_to_" && between != "-to-") ||
        std::ranges::all_of(names, is_date)) {
      return false;
    }
    std::set<std::uint64_t> ends;
    for (const NumberedName& name : names) {
      if (value(name, run + 1) < value(name, run)) return false;
      ends.insert(value(name, run + 1));
    }
    // Smaller numbers may be pairs, as of blocks of a matrix.
    const bool are_chained = std::ranges::any_of(names, [&](const NumberedName& name) {
      const std::uint64_t begin = value(name, run);
      return begin >= 100 && begin < value(name, run + 1) && ends.size() > 1 &&
             (ends.contains(begin) || ends.contains(begin - 1));
    });
    std::uint64_t least_step = max_size;
    for (std::size_t i = 1; i < names.size(); ++i) {
      const std::uint64_t begin = value(names[i], run);
      const std::uint64_t last_end = value(names[i - 1], run + 1);
      if (begin < last_end && are_chained) {
        fail_on(os::join(folder_, names[i].text()),
                "overlaps {}, so some rows would come twice.\nRemove one of them, or read them all "
                "with --allow-gaps (allow_gaps=True).",
                names[i - 1].text());
      }
      if (begin < last_end || begin == value(names[i - 1], run)) return false;
      least_step = std::min(least_step, begin - last_end);
    }
    const bool includes_end = least_step > 1 ? value(first, run + 1) % 10 == 9 : least_step == 1;
    const std::uint64_t step = includes_end ? 1 : 0;
    for (std::size_t i = 1; i < names.size(); ++i) {
      const std::uint64_t from = value(names[i - 1], run + 1) + step;
      const std::uint64_t to = value(names[i], run);
      if (to <= from) continue;
      const std::string ending = with_number(names[i], run + 1, to - step);
      require(with_number(NumberedName(ending), run, from),
              fmt::format("no file's range covers {} to {}", from, to - step));
    }
    return true;
  }

  /// Every number from `low` up to the last.
  void require_count(Names names, std::size_t run, std::uint64_t low,
                     std::string_view subject) const {
    const std::string evidence = fmt::format("{} count from {} to {}", subject, spelled(run, low),
                                             spelled(run, value(names.back(), run)));
    const NumberedName* neighbour = &names.front();
    for (const NumberedName& name : names) {
      const std::uint64_t number = value(name, run);
      for (const std::uint64_t end = std::min(number, low + most_excused); low < end; ++low)
        require(with_number(*neighbour, run, low), evidence);
      low = number + 1;
      neighbour = &name;
    }
  }

  /// "3-of-16". The count may start at 0 or at 1.
  void require_total(Names names, std::size_t run) const {
    const NumberedName& first = names.front();
    const std::uint64_t total = parse_unsigned(first.runs()[run + 1]).value_or(0);
    if (total == 0) return;
    const std::string evidence = fmt::format("the names say that there are {} files", total);
    if (names.size() > total || value(names.back(), run) > total)
      fail_on(os::join(folder_, names.back().text()), "is one too many: {}.", evidence);
    const auto path_of = [&](std::uint64_t number) {
      return os::join(folder_, with_number(first, run, number));
    };
    const auto has = [&](std::uint64_t number) {
      return std::ranges::binary_search(
                 names, number, {}, [&](const NumberedName& name) { return value(name, run); }) ||
             (is_excused_ && is_excused_(path_of(number)));
    };
    for (std::uint64_t number = 1; number < std::min(total, names.size() + most_excused);
         ++number) {
      if (!has(number)) fail_for_hole(path_of(number), evidence);
    }
    if (has(0) || has(total)) return;
    fail_for_hole(path_of(total),
                  fmt::format("{} (or {} is, if they count from 0)", evidence, path_of(0)));
  }

  void require(const std::string& name, std::string_view evidence) const {
    const std::string path = os::join(folder_, name);
    if (!is_excused_ || !is_excused_(path)) fail_for_hole(path, evidence);
  }

  [[nodiscard]] std::string spelled(std::size_t run, std::uint64_t number,
                                    std::size_t width = 1) const {
    return is_hex(run) ? fmt::format("{:0{}x}", number, width)
                       : fmt::format("{:0{}}", number, width);
  }

  [[nodiscard]] std::string with_number(const NumberedName& name, std::size_t run,
                                        std::uint64_t number) const {
    const std::string_view digits = name.runs()[run].substr(letters_[run]);
    const bool padded_as_ours = digits.size() >= 4 && shard_number(name.text());
    const std::size_t width = digits.starts_with('0') ? digits.size() : padded_as_ours ? 4 : 1;
    return name.replace_run(
        run, std::string(name.runs()[run].substr(0, letters_[run])) + spelled(run, number, width));
  }

  const std::string& folder_;
  const IsExcused& is_excused_;
  std::vector<std::size_t> hex_runs_;
  /// By which the names are cut into runs.
  int base_;
  /// How much of each run ends a word, as the d of "shard3" does in base 16.
  std::vector<std::size_t> letters_;
};

/// With a * for each hash, so that a counter beside the hashes shows.
std::vector<std::string> without_hashes(const Series& series, const HexGroup& hex) {
  std::vector<std::string> names = series.names;
  for (std::string& name : names) {
    for (const std::size_t run : std::views::reverse(hex.hashes))
      name = NumberedName(name, 16).replace_run(run, "*");
  }
  sort_paths(names);
  names.erase(std::unique(names.begin(), names.end()), names.end());
  return names;
}

}  // namespace

void fail_for_hole(const std::string& path, std::string_view evidence) {
  fail_on(ErrorKind::not_found, path,
          "is missing: {}.\nRestore it, or read what is there with --allow-gaps (allow_gaps=True).",
          evidence);
}

void require_no_hole(const std::string& folder, const Series& series, const IsExcused& is_excused) {
  // The usual case, and the one with the most files, takes no general machinery.
  if (series.is_of_shards() && shard_number(series.names.back()) == series.names.size() - 1) return;
  if (!series.hex || series.hex->kind != HexGroup::Kind::hashes) {
    HoleFinder(folder, is_excused, series.hex ? series.hex->runs : std::vector<std::size_t>())
        .check(series.names);
    return;
  }
  // Each hash may have a count of its own, unless the names give the total.
  const bool has_hex_counter = series.hex->hashes != series.hex->runs;
  std::vector<std::string> rest = without_hashes(series, *series.hex);
  if (rest.size() > 1 && !has_hex_counter && !NumberedName(series.names.front()).index_of_total()) {
    for (const Series& alike : group_by_digits(series.names))
      HoleFinder(folder, is_excused).check(alike.names);
  }
  for (const Series& alike : group_into_series(std::move(rest)))
    require_no_hole(folder, alike, is_excused);
}

void require_no_hole(const std::vector<std::string>& paths, const std::string& pattern,
                     const std::function<bool(const std::string&)>& exists) {
  const auto check = [&](const std::string& folder, std::vector<std::string> names,
                         const std::string& glob) {
    // A store may spell its paths in another way than the pattern did.
    const bool can_tell = os::name_matches(glob, os::join(folder, names.front()));
    const IsExcused is_excused = [&](const std::string& path) {
      return (can_tell && !os::name_matches(glob, path)) || exists(path);
    };
    for (const Series& series : group_into_series(std::move(names)))
      require_no_hole(folder, series, is_excused);
  };
  std::map<std::string, std::vector<std::string>> by_folder;
  for (const std::string& path : paths) {
    const std::string_view name = os::file_name(path);
    by_folder[path.substr(0, path.size() - name.size())].emplace_back(name);
  }
  std::vector<std::string> folders;
  for (auto& [folder, names] : by_folder) {
    check(folder, std::move(names), pattern);
    folders.push_back(folder);
  }
  if (folders.size() == 1) return;
  // The counter may be in the folders' names, as in rank3/emb.npy.
  check("", std::move(folders), pattern.substr(0, pattern.rfind('/') + 1));
  check("", paths, pattern);
}

}  // namespace shardwise
