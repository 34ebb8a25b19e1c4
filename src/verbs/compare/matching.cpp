#include "verbs/compare/matching.hpp"

#include <algorithm>
#include <cfloat>
#include <cmath>
#include <functional>
#include <set>
#include <span>
#include <unordered_map>

#include "array/capped.hpp"
#include "array/set_remarks.hpp"
#include "base/arithmetic.hpp"
#include "base/os/workers.hpp"
#include "base/text.hpp"
#include "formats/open/naming.hpp"
#include "simd/cast.hpp"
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

/// For each array of `actual`, the position of its partner in `expected`.
std::vector<std::optional<std::size_t>> partners_of(const ArraySet& actual,
                                                    const ArraySet& expected) {
  const bool are_trees = actual.remarks().is_tree && expected.remarks().is_tree;
  if (!are_trees && (!actual.is_named() || !expected.is_named())) {
    for (const ArraySet* set : {&actual, &expected}) {
      if (set->names().size() == 1) continue;
      fail_on(set->label(),
              "holds {}, but the other side is one array.\nName one of them, as in FILE:KEY.",
              format_count(set->names().size(), "array"));
    }
    return {0};
  }
  std::vector<std::optional<std::size_t>> partners(actual.names().size());
  std::vector<bool> is_taken(expected.names().size());
  const auto ours = names_of(actual);
  const auto theirs = names_of(expected);
  // By name first, and only then by alias.
  for (const std::size_t known : {expected.is_named() ? is_taken.size() : 1, theirs.size()}) {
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
  return partners;
}

/// An array of a folder's series has no name but the folder's.
std::string name_in(const ArraySet& set, std::size_t position) {
  return set.is_named() ? set.names()[position] : std::string(names_of(set).at(position).first);
}

bool sets_a_rule(const Tolerance& tolerance) {
  return tolerance.rtol || tolerance.atol || tolerance.ulps || tolerance.exact;
}

void validate_baseline(const CompareOptions& options) {
  if (!std::isfinite(options.noise_factor) || options.noise_factor <= 0)
    fail("the noise factor must be a finite number above 0, not {}.", options.noise_factor);
  if (options.baseline && sets_a_rule(options.tolerance)) {
    fail(
        "a baseline sets the tolerance, so it takes no rtol, atol, ulps or exact.\n"
        "To give some arrays their own, name them (tolerances, --tolerance).");
  }
}

/// Pairs of arrays that are compared in one call of a comparer. Places may stay empty.
class Round {
 public:
  explicit Round(std::size_t places) : pairings_(places), options_(places) {}

  const Pairing& set(std::size_t place, const Array& actual, const Array& expected,
                     const PairOptions& options) {
    options_[place] = options;
    return pairings_[place].emplace(actual, expected, options);
  }

  void run(const Matching::Comparer& comparer, const RecordResult& record) {
    comparer(pairings_, options_, record);
  }

 private:
  std::vector<std::optional<Pairing>> pairings_;
  std::vector<PairOptions> options_;
};

/// For a comparison of which only the figures count.
const PairOptions figures_only{.tolerance = {.atol = FLT_MAX, .equal_nan = true}};

}  // namespace

Matching::Matching(const ArraySet& actual, const ArraySet& expected, const CompareOptions& options)
    : actual_(side_of(actual, expected, options.selection)),
      expected_(side_of(expected, actual, expected_selection(options))),
      options_(options),
      outline_{.actual_label = actual.label(),
               .expected_label = expected.label(),
               .partial = options.partial,
               .common_names = options.common_names} {
  validate_baseline(options);
  if (options.baseline) {
    outline_.baseline_label = options.baseline->label();
    outline_.noise_factor = options.noise_factor;
  }
  const auto partners = partners_of(actual_, expected_);
  std::vector<bool> is_taken(expected_.names().size());
  for (std::size_t i = 0; i < partners.size(); ++i) {
    if (const auto partner = partners[i]) {
      is_taken[*partner] = true;
      matches_.push_back(
          {actual_.is_named() ? actual_.names()[i] : expected_.names()[*partner], i, *partner});
    } else {
      outline_.only_in_actual.push_back(name_in(actual_, i));
    }
  }
  for (std::size_t i = 0; i < is_taken.size(); ++i) {
    if (!is_taken[i]) outline_.only_in_expected.push_back(name_in(expected_, i));
  }
  std::set<std::pair<std::string_view, std::string_view>> listed;
  for (const ArraySet* set : {&actual_, &expected_}) {
    for (const LeftOut& one : set->left_out()) {
      if (listed.emplace(one.name, one.reason).second) outline_.not_compared.push_back(one);
    }
  }
  choose_tolerances();
}

void Matching::choose_tolerances() {
  validate(options_.tolerance);
  if (options_.tolerance_by_name.empty()) return;
  std::vector<std::string> names;
  names.reserve(matches_.size());
  for (const Match& match : matches_) names.push_back(match.name);
  NameFinder finder(names);
  for (const auto& [pattern, tolerance] : options_.tolerance_by_name) {
    validate(tolerance);
    const auto found = finder.find(pattern);
    for (const std::size_t i : found) matches_[i].own_tolerance = &tolerance;
    if (found.empty() && !names.empty()) {
      fail("there is a tolerance for {}, which matches no array that is compared.",
           excerpt(pattern));
    }
  }
}

void Matching::keep_only(const std::function<bool(const Match&)>& is_wanted) {
  std::erase_if(matches_, std::not_fn(is_wanted));
}

std::vector<std::optional<Noise>> Matching::measure_noise(const Comparer& comparer) const {
  const std::size_t count = matches_.size();
  std::vector<std::optional<Noise>> noise(count);
  if (!options_.baseline) return noise;
  const Selection& chosen = options_.selection;
  const ArraySet baseline = side_of(*options_.baseline, expected_, {chosen.only, chosen.ignore});
  const auto partners = partners_of(expected_, baseline);

  Round whole(count);
  std::vector<FloatSteps> types(count);
  std::vector<std::optional<std::pair<Array, Array>>> sides(count);
  const auto pair_with_baseline = [&](std::size_t i, const Task& task) {
    const Match& match = matches_[i];
    if (match.own_tolerance && sets_a_rule(*match.own_tolerance)) return;
    const Array expected = expected_.at(match.expected, task);
    const auto type = FloatSteps::of_less_precise(
        actual_.at(match.actual, task).spec().dtype.scalar(), expected.spec().dtype.scalar());
    if (!type || expected.spec().elements() == 0) return;
    if (!partners[match.expected]) {
      fail_on(baseline.label(),
              "is the baseline, and has no array {}.\nIt must have the expected side's names. "
              "Leave that one out (ignore, --ignore), or give it its own tolerance.",
              excerpt(match.name));
    }
    types[i] = *type;
    const Pairing& pairing = whole.set(i, baseline.at(*partners[match.expected], task), expected,
                                       {Noise::for_measuring(*type), options_.partial});
    if (const auto& reason = pairing.why_not_compared()) {
      fail_on(baseline.label(), "is the baseline, and its {} is unlike the expected one: {}.",
              excerpt(match.name), *reason);
    }
    if (simd::can_cast(expected.spec().dtype.scalar(), Scalar::float64))
      sides[i].emplace(pairing.actual(), pairing.expected());
  };
  os::for_each_file(count, options_.execution, "reading headers", pair_with_baseline);
  whole.run(comparer, [&](std::size_t i, const ArrayComparison& result) {
    noise[i].emplace(result, types[i], options_.noise_factor);
  });

  Round sizes(count);
  for (std::size_t i = 0; i < count; ++i) {
    if (!sides[i] || !noise[i]->may_be_inflated()) continue;
    const Array& expected = sides[i]->second;
    sizes.set(i, capped(expected, expected, 0), expected, figures_only);
  }
  sizes.run(comparer, [&](std::size_t i, const auto& result) { noise[i]->find_cap(result); });

  Round ordinary(count);
  for (std::size_t i = 0; i < count; ++i) {
    if (!sides[i] || !noise[i]->cap()) continue;
    const auto& [trusted, expected] = *sides[i];
    const double cap = *noise[i]->cap();
    ordinary.set(i, capped(trusted, expected, cap), capped(expected, expected, cap), figures_only);
  }
  ordinary.run(comparer,
               [&](std::size_t i, const auto& result) { noise[i]->measure_ordinary(result); });
  return noise;
}

Comparison Matching::run(const Comparer& comparer) const {
  const std::size_t count = matches_.size();
  const auto noise = measure_noise(comparer);
  // The second half is for the ordinary values of arrays that also have huge ones.
  Round round(options_.baseline ? 2 * count : count);
  const auto pair_with_actual = [&](std::size_t i, const Task& task) {
    const Match& match = matches_[i];
    const Tolerance& asked = match.own_tolerance ? *match.own_tolerance : options_.tolerance;
    const std::uint64_t cells =
        std::clamp(most_cells_in_all / count, fewest_cells_each, most_cells_each);
    const Array actual = actual_.at(match.actual, task);
    const Pairing& pairing = round.set(
        i, actual, expected_.at(match.expected, task),
        {noise[i] ? noise[i]->limits(asked) : asked, options_.partial, options_.map ? cells : 0});
    if (!noise[i] || !noise[i]->cap() || pairing.why_not_compared()) return;
    const Array& expected = pairing.expected();
    const double cap = *noise[i]->cap();
    round.set(count + i, capped(pairing.actual(), expected, cap), capped(expected, expected, cap),
              figures_only);
  };
  os::for_each_file(count, options_.execution, "reading headers", pair_with_actual);

  Comparison comparison = outline_;
  auto& arrays = comparison.arrays;
  arrays.resize(count);
  std::vector<double> ordinary_errors(count);
  round.run(comparer, [&](std::size_t i, ArrayComparison result) {
    if (i < count) {
      arrays[i] = std::move(result);
    } else {
      ordinary_errors[i - count] = result.rms_error.value_or(0);
    }
  });
  for (std::size_t i = 0; i < count; ++i) {
    arrays[i].name = matches_[i].name;
    if (const auto& own = noise[i]) own->judge(arrays[i], ordinary_errors[i]);
  }

  const bool any_compared = std::ranges::any_of(arrays, &ArrayComparison::elements);
  if (!any_compared) {
    for (ArrayComparison& array : arrays) array.passed = false;
  }
  const auto failed = std::ranges::find(arrays, false, &ArrayComparison::passed);
  if (failed != arrays.end()) comparison.first_failure = failed->name;
  const bool same_names = comparison.only_in_actual.empty() && comparison.only_in_expected.empty();
  comparison.passed = any_compared && !comparison.first_failure &&
                      (options_.partial || options_.common_names || same_names);
  return comparison;
}

Comparison Matching::run() const {
  return run(
      [&](std::span<std::optional<Pairing>> pairings, std::span<const PairOptions>,
          const RecordResult& record) { compare_all(pairings, options_.execution, record); });
}

}  // namespace shardwise
