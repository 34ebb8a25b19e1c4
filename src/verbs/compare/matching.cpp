#include "verbs/compare/matching.hpp"

#include <algorithm>
#include <functional>
#include <span>
#include <unordered_map>

#include "array/set_remarks.hpp"
#include "base/arithmetic.hpp"
#include "base/os/file.hpp"
#include "base/os/workers.hpp"
#include "base/text.hpp"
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
  if (remarks.objection) throw Error(*remarks.objection);
  return set;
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
    : actual_(as_compared(actual, expected)),
      expected_(as_compared(expected, actual)),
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
  for (const ArraySet* set : {&actual_, &expected_})
    std::ranges::copy(set->left_out(), std::back_inserter(comparison_.not_compared));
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
  const auto& arrays = comparison_.arrays;
  validate(options_.tolerance);
  for (const auto& [pattern, tolerance] : options_.tolerance_by_name) {
    validate(tolerance);
    // A name such as "h[0]" is not meant as a pattern.
    const bool is_name = std::ranges::find(arrays, pattern, &ArrayComparison::name) != arrays.end();
    bool is_used = false;
    for (std::size_t i = 0; i < arrays.size(); ++i) {
      if (is_name ? arrays[i].name != pattern : !os::name_matches(pattern, arrays[i].name))
        continue;
      matches_[i].tolerance = &tolerance;
      is_used = true;
    }
    if (!is_used && !arrays.empty()) {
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
