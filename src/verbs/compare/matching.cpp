#include "verbs/compare/matching.hpp"

#include <algorithm>
#include <functional>
#include <set>
#include <span>
#include <unordered_map>

#include "array/set_remarks.hpp"
#include "base/arithmetic.hpp"
#include "base/os/workers.hpp"
#include "base/text.hpp"
#include "formats/open/naming.hpp"
#include "verbs/compare/rule.hpp"

namespace shardwise {
namespace {

constexpr std::uint64_t most_cells_each = 4608;
constexpr std::uint64_t fewest_cells_each = 8;
constexpr std::uint64_t most_cells_in_all = MiB;

/// Whether `other` is one array, and not a set that happens to have one of the folder's.
bool is_single_beside(const ArraySet& other, const ArraySet& folder) {
  if (other.remarks().is_tree || other.names().size() != 1) return false;
  return !other.is_named() || std::ranges::count(folder.names(), other.names().front()) == 0;
}

/// Against a single array, a folder is its series.
const ArraySet& as_compared(const ArraySet& set, const ArraySet& other) {
  const SetRemarks& remarks = set.remarks();
  if (is_single_beside(other, set)) {
    if (const auto* one = std::get_if<ArraySet>(&remarks.as_one_array)) return *one;
    if (const auto* why = std::get_if<Error>(&remarks.as_one_array)) throw Error(*why);
  }
  return set;
}

/// One side, as the options choose it. A bare array has no name to choose it by.
ArraySet side_of(const ArraySet& set, const ArraySet& other, Selection selection) {
  const ArraySet& whole = as_compared(set, other);
  if (!whole.is_named() && as_compared(other, set).is_named()) {
    selection.only.clear();
    selection.ignore.clear();
  }
  ArraySet chosen = select(whole, selection);
  chosen.require_complete();
  if (!chosen.remarks().objections.empty()) throw Error(chosen.remarks().objections.front().error);
  return chosen;
}

Selection expected_selection(const CompareOptions& options) {
  Selection selection{options.selection.only, options.selection.ignore};
  if (options.expected_as) selection.dtype = {{"*", options.expected_as}};
  return selection;
}

/// A set's names and then its aliases, each with its member's position.
std::vector<std::pair<std::string_view, std::size_t>> names_of(const ArraySet& set) {
  std::vector<std::pair<std::string_view, std::size_t>> names;
  for (std::size_t i = 0; set.is_named() && i < set.names().size(); ++i)
    names.emplace_back(set.names()[i], i);
  names.insert(names.end(), set.remarks().aliases.begin(), set.remarks().aliases.end());
  return names;
}

}  // namespace

Matching::Matching(const ArraySet& actual, const ArraySet& expected, const CompareOptions& options)
    : actual_(side_of(actual, expected, options.selection)),
      expected_(side_of(expected, actual, expected_selection(options))),
      options_(options),
      comparison_{.actual_label = actual.label(),
                  .expected_label = expected.label(),
                  .partial = options.partial} {
  match_names();
  comparison_.arrays.reserve(size());
  for (const Match& match : matches_) {
    comparison_.arrays.push_back(
        {actual_.is_named() ? actual_.names()[match.actual] : expected_.names()[match.expected]});
  }
  std::set<std::pair<std::string_view, std::string_view>> listed;
  for (const ArraySet* set : {&actual_, &expected_}) {
    for (const LeftOut& one : set->left_out()) {
      if (listed.emplace(one.name, one.reason).second) comparison_.not_compared.push_back(one);
    }
  }
  choose_tolerances();
}

void Matching::match_names() {
  const bool are_trees = actual_.remarks().is_tree && expected_.remarks().is_tree;
  if (!are_trees && (!actual_.is_named() || !expected_.is_named())) {
    for (const ArraySet* set : {&actual_, &expected_}) {
      if (set->names().size() == 1) continue;
      fail_on(set->label(),
              "holds {}, but the other side is one array.\nName one of them, as in FILE:KEY.",
              format_count(set->names().size(), "array"));
    }
    matches_.push_back({0, 0, &options_.tolerance});
    return;
  }
  std::vector<std::optional<std::size_t>> partners(actual_.names().size());
  std::vector<bool> is_taken(expected_.names().size());
  const auto ours = names_of(actual_);
  const auto theirs = names_of(expected_);
  // By name first, and only then by alias.
  for (const std::size_t known : {expected_.is_named() ? is_taken.size() : 1, theirs.size()}) {
    std::unordered_map<std::string_view, std::size_t> free(known);
    for (const auto& [name, position] : std::span(theirs).first(known)) {
      if (!is_taken[position]) free.emplace(name, position);
    }
    for (const auto& [name, position] : ours) {
      const auto found = free.find(name);
      if (partners[position] || found == free.end() || is_taken[found->second]) continue;
      partners[position] = found->second;
      is_taken[found->second] = true;
    }
  }
  for (std::size_t i = 0; i < partners.size(); ++i) {
    if (const auto partner = partners[i]) {
      matches_.push_back({i, *partner, &options_.tolerance});
    } else {
      comparison_.only_in_actual.emplace_back(ours[i].first);
    }
  }
  for (std::size_t i = 0; i < is_taken.size(); ++i) {
    if (!is_taken[i]) comparison_.only_in_expected.emplace_back(theirs[i].first);
  }
}

void Matching::choose_tolerances() {
  validate(options_.tolerance);
  if (options_.tolerance_by_name.empty()) return;
  std::vector<std::string> names;
  names.reserve(size());
  for (const ArrayComparison& array : comparison_.arrays) names.push_back(array.name);
  NameFinder finder(names);
  for (const auto& [pattern, tolerance] : options_.tolerance_by_name) {
    validate(tolerance);
    const auto found = finder.find(pattern);
    for (const std::size_t i : found) matches_[i].tolerance = &tolerance;
    if (found.empty() && !names.empty()) {
      fail("there is a tolerance for {}, which matches no array that is compared.",
           excerpt(pattern));
    }
  }
}

std::vector<std::optional<Pairing>> Matching::pair_all() const {
  std::vector<std::optional<Pairing>> pairings(size());
  os::for_each_file(
      size(), options_.execution, "reading headers", [&](std::size_t i, const Task& task) {
        const Array actual = actual_.at(matches_[i].actual, task);
        pairings[i].emplace(actual, expected_.at(matches_[i].expected, task), options(i));
      });
  return pairings;
}

PairOptions Matching::options(std::size_t i) const {
  const std::uint64_t cells =
      std::clamp(most_cells_in_all / size(), fewest_cells_each, most_cells_each);
  return {*matches_[i].tolerance, options_.partial, options_.map ? cells : 0};
}

void Matching::record(std::size_t i, ArrayComparison result) {
  result.name = std::move(comparison_.arrays[i].name);
  comparison_.arrays[i] = std::move(result);
}

Comparison Matching::finish() {
  auto& arrays = comparison_.arrays;
  const bool any_compared = std::ranges::any_of(arrays, &ArrayComparison::elements);
  if (!any_compared) {
    for (ArrayComparison& array : arrays) array.passed = false;
  }
  const bool same_names =
      comparison_.only_in_actual.empty() && comparison_.only_in_expected.empty();
  comparison_.passed = any_compared && std::ranges::all_of(arrays, &ArrayComparison::passed) &&
                       (options_.partial || same_names);
  return std::move(comparison_);
}

Comparison compare(const ArraySet& actual, const ArraySet& expected,
                   const CompareOptions& options) {
  Matching matching(actual, expected, options);
  auto pairings = matching.pair_all();
  compare_all(pairings, options.execution, std::bind_front(&Matching::record, &matching));
  return matching.finish();
}

}  // namespace shardwise
