#include "verbs/compare/hints/unpaired.hpp"

#include <algorithm>
#include <map>
#include <unordered_map>
#include <unordered_set>

#include "base/os/workers.hpp"
#include "formats/open/naming.hpp"
#include "verbs/compare/hints/glimpse.hpp"

namespace shardwise {
namespace {

// Each try renames every name, and each glimpse is a read.
constexpr std::size_t most_rules = 32;
constexpr std::size_t most_vain_tries = 24;
constexpr std::size_t most_candidates = 32;

/// One side's arrays, with glimpses that are taken when first wanted.
class OpenedSide {
 public:
  OpenedSide(const ArraySet& set, const Execution& execution)
      : arrays_(set.arrays(execution)), execution_(execution) {}

  [[nodiscard]] const Array& operator[](std::size_t i) const { return arrays_[i]; }
  [[nodiscard]] const Shape& shape(std::size_t i) const { return arrays_[i].spec().shape; }

  const Glimpse& glimpse(std::size_t i, bool transposed = false) {
    const std::pair key{i, transposed};
    if (!glimpses_.contains(key)) {
      os::as_task(execution_, "looking for causes", [&](const Task& task) {
        glimpses_.emplace(key, Glimpse(transposed ? swap_last_axes(arrays_[i]) : arrays_[i], task));
      });
    }
    return glimpses_.at(key);
  }

  /// Biases of zeros, and scales of ones, are all alike without being related.
  bool is_featureless(std::size_t i) { return shape(i).size() < 2 && glimpse(i).is_constant(); }

 private:
  std::vector<Array> arrays_;
  const Execution& execution_;
  std::map<std::pair<std::size_t, bool>, Glimpse> glimpses_;
};

/// Finds one example of a pair, generalises it to a rule, and goes on with what is still unpaired.
class RenamingSearch {
 public:
  RenamingSearch(const Matching& matching, const Execution& execution)
      : actual_(matching.actual(), execution),
        expected_(matching.expected(), execution),
        names_(matching.actual().names()),
        wanted_(matching.expected().names()),
        is_paired_(names_.size()) {
    for (std::size_t i = 0; i < wanted_.size(); ++i) free_.emplace(wanted_[i], i);
    for (const Matching::Match& match : matching.matches()) {
      is_paired_[match.actual] = true;
      free_.erase(wanted_[match.expected]);
    }
  }

  RenameRules run() && {
    try_prefixes();
    std::size_t vain = 0;
    for (std::size_t i = 0; i < names_.size() && !free_.empty(); ++i) {
      if (rules_.size() >= most_rules || vain >= most_vain_tries) break;
      if (is_paired_[i] || actual_.is_featureless(i)) continue;
      const auto partner = partner_by_values(i);
      if (!partner || !adopt_example(i, *partner)) ++vain;
    }
    return std::move(rules_);
  }

 private:
  [[nodiscard]] bool shapes_fit(std::size_t i, std::size_t j) const {
    return actual_.shape(i) == expected_.shape(j) ||
           swap_last_axes(actual_.shape(i)) == expected_.shape(j);
  }

  /// The unpaired expected arrays that could be this one, with the likeliest name first.
  [[nodiscard]] std::vector<std::size_t> candidates_for(std::size_t i) const {
    std::vector<std::pair<std::size_t, std::size_t>> ranked;
    for (const auto& [name, j] : free_) {
      if (shapes_fit(i, j)) ranked.emplace_back(SIZE_MAX - name_likeness(names_[i], wanted_[j]), j);
    }
    std::ranges::sort(ranked);
    ranked.resize(std::min(ranked.size(), most_candidates));
    std::vector<std::size_t> positions;
    positions.reserve(ranked.size());
    for (const auto& [rank, j] : ranked) positions.push_back(j);
    return positions;
  }

  /// A prefix that pairs most names needs no values, which may differ as a fine-tuned model's do.
  void try_prefixes() {
    const auto unpaired = static_cast<std::size_t>(std::ranges::count(is_paired_, false));
    const std::size_t enough = std::max<std::size_t>(2, std::min(unpaired, free_.size()) / 2);
    constexpr std::size_t examples = 8;
    for (std::size_t i = 0, seen = 0; i < names_.size(); ++i) {
      if (is_paired_[i] || seen++ % (unpaired / examples + 1) != 0) continue;
      const auto candidates = candidates_for(i);
      if (candidates.empty()) continue;
      const RenameRules rules = rules_between(names_[i], wanted_[candidates.front()]).front();
      if (rules.size() == 1 && rules.front().first.starts_with('^') &&
          adopt(rules, i, candidates.front(), enough)) {
        return;
      }
    }
  }

  std::optional<std::size_t> partner_by_values(std::size_t i) {
    std::optional<std::size_t> best;
    double least = 1;
    for (const std::size_t j : candidates_for(i)) {
      for (const bool transposed : {false, true}) {
        const auto shape = transposed ? swap_last_axes(actual_.shape(i)) : actual_.shape(i);
        if (shape != expected_.shape(j)) continue;
        const Glimpse& ours = actual_.glimpse(i, transposed);
        const Glimpse& theirs = expected_.glimpse(j);
        if (!ours.resembles(theirs) || ours.distance_to(theirs) >= least) continue;
        best = j;
        least = ours.distance_to(theirs);
      }
      if (least == 0) break;
    }
    return best;
  }

  bool adopt_example(std::size_t i, std::size_t j) {
    return std::ranges::any_of(rules_between(names_[i], wanted_[j]),
                               [&](const RenameRules& rules) { return adopt(rules, i, j, 1); });
  }

  /// Takes the rules if they pair `from` with `to`, make `fewest` pairs or more, and spoil nothing.
  bool adopt(const RenameRules& rules, std::size_t from, std::size_t to, std::size_t fewest) {
    // The command splits a rule at its last equals sign.
    if (wanted_[to].find('=') != std::string::npos) return false;
    std::vector<std::string> renamed = names_;
    rename_all(renamed, rules);
    if (renamed[from] != wanted_[to]) return false;
    std::unordered_set<std::string_view> seen;
    std::vector<std::size_t> gained;
    for (std::size_t i = 0; i < renamed.size(); ++i) {
      if (!seen.insert(renamed[i]).second) return false;
      if (renamed[i] == names_[i]) continue;
      if (is_paired_[i]) return false;
      const auto found = free_.find(renamed[i]);
      if (found == free_.end()) continue;
      if (!shapes_fit(i, found->second)) return false;
      gained.push_back(i);
    }
    if (gained.size() < fewest) return false;
    names_ = std::move(renamed);
    for (const std::size_t i : gained) {
      is_paired_[i] = true;
      free_.erase(names_[i]);
    }
    rules_.insert(rules_.end(), rules.begin(), rules.end());
    return true;
  }

  OpenedSide actual_;
  OpenedSide expected_;
  /// The actual side's, after `rules_`.
  std::vector<std::string> names_;
  const std::vector<std::string>& wanted_;
  std::vector<bool> is_paired_;
  /// The expected names that have no partner yet, with their positions.
  std::unordered_map<std::string_view, std::size_t> free_;
  RenameRules rules_;
};

void add_ties(const Matching& matching, bool is_in_actual, const Execution& execution,
              std::vector<Tie>& ties) {
  const ArraySet& set = is_in_actual ? matching.actual() : matching.expected();
  std::vector<bool> is_paired(set.names().size());
  for (const Matching::Match& match : matching.matches())
    is_paired[is_in_actual ? match.actual : match.expected] = true;
  // A model ties a few weights. Hundreds of missing names have another cause.
  const auto unpaired = static_cast<std::size_t>(std::ranges::count(is_paired, false));
  if (unpaired == 0 || unpaired > most_candidates) return;

  OpenedSide side(set, execution);
  const PairOptions same_bits{.tolerance = {.exact = true, .equal_nan = true},
                              .execution = execution};
  for (std::size_t i = 0; i < is_paired.size(); ++i) {
    if (is_paired[i] || side.is_featureless(i)) continue;
    for (std::size_t j = 0, looked = 0; j < is_paired.size() && looked < most_candidates; ++j) {
      if (!is_paired[j] || side[i].spec() != side[j].spec()) continue;
      ++looked;
      if (side.glimpse(i) != side.glimpse(j)) continue;
      const ArrayComparison found = compare_arrays(side[i], side[j], same_bits);
      if (!found.passed || found.expected_rms.value_or(0) == 0) continue;
      ties.push_back({is_in_actual, set.names()[i], set.names()[j]});
      break;
    }
  }
}

}  // namespace

RenameRules find_renaming(const Matching& matching, const Execution& execution) {
  const std::size_t pairs = matching.matches().size();
  for (const ArraySet* set : {&matching.actual(), &matching.expected()}) {
    if (!set->is_named() || set->names().size() == pairs) return {};
  }
  return RenamingSearch(matching, execution).run();
}

std::vector<Tie> find_ties(const Matching& matching, const Execution& execution) {
  std::vector<Tie> ties;
  for (const bool is_in_actual : {true, false}) add_ties(matching, is_in_actual, execution, ties);
  return ties;
}

}  // namespace shardwise
