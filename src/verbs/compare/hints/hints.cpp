// A flag is tested by comparing again with it, through the same code as the user's next run, on
// the arrays that it touches. Each step starts from the flags that the steps before it have found.

#include "verbs/compare/hints/hints.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <iterator>
#include <map>
#include <set>
#include <utility>

#include "base/os/workers.hpp"
#include "base/text.hpp"
#include "formats/open/naming.hpp"
#include "shardwise/error.hpp"
#include "verbs/compare/hints/causes.hpp"
#include "verbs/compare/hints/glimpse.hpp"
#include "verbs/compare/hints/unpaired.hpp"

namespace shardwise {
namespace {

using Names = std::vector<std::string>;
using Results = std::map<std::string, ArrayComparison>;

std::string flag_text(std::string_view flag, std::string_view value) {
  return fmt::format("{}{}{}", flag, value.starts_with('-') ? '=' : ' ', shell_quote(value));
}

std::string flags_text(std::string_view flag, const Names& values) {
  Names words;
  for (const std::string& value : values) words.push_back(flag_text(flag, value));
  return fmt::format("{}", fmt::join(words, " "));
}

double alignment_of(const ArrayComparison& result) { return std::abs(result.cosine.value_or(0)); }

class Investigation {
 public:
  Investigation(const ArraySet& actual, const ArraySet& expected, CompareOptions options,
                Comparison& comparison)
      : actual_(actual), expected_(expected), trial_(std::move(options)), comparison_(comparison) {
    trial_.map = false;
    for (const ArrayComparison& array : comparison.arrays) {
      if (!array.passed) failures_.emplace(array.name, array);
      shapes_.emplace(array.name, array.actual.spec.shape);
    }
  }

  void run() {
    const Names renamed = try_renaming();
    const std::size_t renaming_hints = hints_.size();
    const Names ties = try_ties();
    try_transposing();
    try_casting();
    name_causes();
    // Names that fit by chance are no renaming.
    const auto is_related = [&](const std::string& name) {
      const auto found = failures_.find(name);
      return found == failures_.end() || explained_.contains(name) ||
             found->second.relative_rms.value_or(1) < 0.7;
    };
    if (2 * std::ranges::count_if(renamed, is_related) < std::ssize(renamed))
      hints_.erase(hints_.begin(), hints_.begin() + static_cast<std::ptrdiff_t>(renaming_hints));
    conclude(ties.size());

    comparison_.hints = std::move(hints_);
    for (ArrayComparison& array : comparison_.arrays)
      array.is_explained = !array.passed && explained_.contains(array.name);
  }

 private:
  [[nodiscard]] Matching match_with(const CompareOptions& options) const {
    return {actual_, expected_, options};
  }

  [[nodiscard]] Results compare_again(const CompareOptions& options, const Names& names) const {
    const std::set<std::string_view> wanted(names.begin(), names.end());
    Matching matching = match_with(options);
    matching.keep_only([&](const Matching::Match& match) { return wanted.contains(match.name); });
    Results results;
    for (ArrayComparison& array : matching.run().arrays) results[array.name] = std::move(array);
    return results;
  }

  /// Records what a flag that is adopted has made of one array.
  void update(const ArrayComparison& result) {
    if (result.passed) {
      failures_.erase(result.name);
      explained_.insert(result.name);
    } else {
      failures_.insert_or_assign(result.name, result);
    }
  }

  /// Calls `visit` with each failing array's result and both its sides, in the report's order.
  template <class Visit>
  void for_each_failure(const CompareOptions& options, const Results& results, Visit visit) const {
    const Matching matching = match_with(options);
    for (const Matching::Match& match : matching.matches()) {
      const auto found = results.find(match.name);
      if (found == results.end() || found->second.passed) continue;
      visit(found->second, matching.actual().at(match.actual),
            matching.expected().at(match.expected));
    }
  }

  /// "The actual array is", "'a' is" or "'a', 'b' and 3 more are".
  [[nodiscard]] std::string subject(const Names& names) const {
    if (!actual_.is_named() && shapes_.size() == 1) return "The actual array is";
    return list_excerpts(names, 2) + (names.size() == 1 ? " is" : " are");
  }

  void add_flag_hint(std::string finding, std::string flags) {
    hints_.push_back(fmt::format("{}. Add: {}", finding, flags));
    ++flag_hints_;
  }

  Names try_renaming() {
    const RenameRules rules = find_renaming(match_with(trial_), trial_.execution);
    if (rules.empty()) return {};
    const Names corrections = rename_transposed(rules);
    Names texts;
    for (const auto& rule : rules) {
      trial_.selection.rename.push_back(rule);
      texts.push_back(rule.first + '=' + rule.second);
    }
    Names paired;
    const Matching matching = match_with(trial_);
    for (const Matching::Match& match : matching.matches()) {
      if (!shapes_.contains(match.name)) paired.push_back(match.name);
    }
    std::size_t passed = 0;
    for (const auto& [name, result] : compare_again(trial_, paired)) {
      shapes_.emplace(name, result.actual.spec.shape);
      passed += result.passed ? 1 : 0;
      update(result);
    }
    if (paired.empty()) return {};
    const std::string outcome = passed < paired.size() ? fmt::format("{} of them then", passed)
                                : passed == 1          ? "it then"
                                                       : "they then";
    add_flag_hint(
        fmt::format("A renaming pairs {}, and {} {}", format_count(paired.size(), "array"), outcome,
                    passed == 1 ? "matches" : "match"),
        flags_text("--rename", texts));
    hints_.insert(hints_.end(), corrections.begin(), corrections.end());
    return paired;
  }

  /// `--transpose` takes the names after renaming. This mends the patterns that the rules would
  /// leave with nothing to match, and returns the hints that say so.
  Names rename_transposed(const RenameRules& rules) {
    const Names before = match_with(trial_).actual().names();
    Names after = before;
    rename_all(after, rules);
    NameFinder in_before(before);
    NameFinder in_after(after);
    Names corrections;
    for (const std::string& pattern : std::exchange(trial_.selection.transpose, {})) {
      Names kept{pattern};
      if (in_after.find(pattern).empty()) {
        kept.clear();
        for (const std::size_t i : in_before.find(pattern)) kept.push_back(after[i]);
        corrections.push_back(fmt::format("Then replace {} with: {}",
                                          flag_text("--transpose", pattern),
                                          flags_text("--transpose", kept)));
        is_wrongly_flagged_ = true;
      }
      std::ranges::copy(kept, std::back_inserter(trial_.selection.transpose));
    }
    return corrections;
  }

  Names try_ties() {
    if (trial_.partial || trial_.common_names) return {};
    Names names;
    for (const auto& [is_in_actual, name, twin] : find_ties(match_with(trial_), trial_.execution)) {
      add_flag_hint(
          fmt::format("Only the {} side has {}, and it is a copy of {}, as a tied weight is",
                      is_in_actual ? "actual" : "expected", excerpt(name), excerpt(twin)),
          flag_text("--ignore", literal_pattern(name)));
      names.push_back(name);
    }
    return names;
  }

  [[nodiscard]] bool may_be_transposed(const ArrayComparison& result, const Array& actual,
                                       const Array& expected) const {
    if (swap_last_axes(actual.spec().shape) != expected.spec().shape) return false;
    if (actual.spec().shape != expected.spec().shape) return true;
    // Values that are only a little off are not in the wrong places.
    if (actual.spec().shape.back() < 2 || result.relative_rms.value_or(1) < 0.02) return false;
    return begin_alike(swap_last_axes(actual), expected);
  }

  [[nodiscard]] bool begin_alike(const Array& actual, const Array& expected) const {
    bool resembles = false;
    os::as_task(trial_.execution, "looking for causes", [&](const Task& task) {
      resembles = Glimpse(actual, task).resembles(Glimpse(expected, task));
    });
    return resembles;
  }

  /// The options with these arrays transposed if they were not, and the other way round.
  [[nodiscard]] CompareOptions toggled(const Names& names, Names& already) const {
    const Matching matching = match_with(trial_);
    const Names& all = matching.actual().names();
    NameFinder finder(all);
    std::set<std::string> chosen;
    for (const std::string& pattern : trial_.selection.transpose) {
      for (const std::size_t i : finder.find(pattern)) chosen.insert(all[i]);
    }
    for (const std::string& name : names) {
      const std::string& own = matching.actual().is_named() ? name : all.front();
      if (chosen.insert(own).second) continue;
      chosen.erase(own);
      already.push_back(name);
    }
    CompareOptions options = trial_;
    options.selection.transpose.assign(chosen.begin(), chosen.end());
    return options;
  }

  void try_transposing() {
    Names suspects;
    for_each_failure(trial_, failures_, [&](const auto& result, const Array& a, const Array& e) {
      if (may_be_transposed(result, a, e)) suspects.push_back(result.name);
    });
    if (suspects.empty()) return;
    Names already;
    const CompareOptions options = toggled(suspects, already);
    const Results results = compare_again(options, suspects);
    std::set<std::string> refuted;
    for_each_failure(options, results, [&](const auto& result, const Array& a, const Array& e) {
      const bool is_nearer =
          1 - alignment_of(result) < (1 - alignment_of(failures_.at(result.name))) / 100 &&
          begin_alike(a, e);
      const bool was_square = a.spec().shape == swap_last_axes(a.spec().shape);
      // A symmetric matrix has the same cause either way up.
      const bool has_cause = (!was_square || result.reason || alignment_of(result) < 0.99) &&
                             find_cause(a, e, result, trial_.execution);
      if (!is_nearer && !has_cause) refuted.insert(result.name);
    });
    std::erase_if(suspects, [&](const std::string& name) { return refuted.contains(name); });
    already.clear();
    trial_ = toggled(suspects, already);
    for (const std::string& name : suspects) {
      update(results.at(name));
      explained_.insert(name);
    }
    if (!already.empty()) {
      hints_.push_back(subject(already) + " right without --transpose. Leave that out of it.");
      is_wrongly_flagged_ = true;
    }
    const std::set<std::string> undone(already.begin(), already.end());
    std::erase_if(suspects, [&](const std::string& name) { return undone.contains(name); });
    if (suspects.empty()) return;
    const std::set<std::string> chosen(suspects.begin(), suspects.end());
    Names others;
    for (const auto& [name, shape] : shapes_) {
      if (shape.size() >= 2 && !chosen.contains(name)) others.push_back(name);
    }
    const bool is_named = match_with(trial_).actual().is_named();
    add_flag_hint(
        subject(suspects) + " transposed",
        flags_text("--transpose", is_named ? patterns_for(suspects, others) : Names{"*"}));
  }

  /// The flag casts every array, so it is given only if it spoils none that matches now.
  void try_casting() {
    if (trial_.expected_as) return;
    const auto was_cast = [](const ArrayComparison& result) {
      const DType& type = result.actual.spec.dtype;
      return type != result.expected.spec.dtype && FloatSteps::of(type.scalar()) &&
             result.actual.spec.shape == result.expected.spec.shape &&
             (result.reason || result.max_ulp == 0);
    };
    const auto first =
        std::ranges::find_if(failures_, [&](const auto& one) { return was_cast(one.second); });
    if (first == failures_.end()) return;
    const DType type = first->second.actual.spec.dtype;
    CompareOptions options = trial_;
    options.expected_as = type;
    Names all;
    for (const auto& [name, shape] : shapes_) all.push_back(name);
    Results results;
    try {
      results = compare_again(options, all);
    } catch (const Error& error) {
      if (error.kind() != ErrorKind::invalid) throw;
      return;  // A value overflows that type.
    }
    Names mended;
    for (const auto& [name, result] : results) {
      if (!result.passed && !failures_.contains(name)) return;
      if (result.passed && failures_.contains(name)) mended.push_back(name);
    }
    if (mended.empty()) return;
    trial_ = std::move(options);
    for (const auto& [name, result] : results) update(result);
    add_flag_hint(fmt::format("{} the expected values cast to {}", subject(mended), type.name()),
                  flag_text("--expected-as", type.name()));
  }

  void name_causes() {
    struct Group {
      Cause cause;
      Names names;
    };
    std::vector<Group> groups;
    std::map<std::string, std::size_t> positions;
    for_each_failure(trial_, failures_, [&](const auto& result, const Array& a, const Array& e) {
      if (a.spec().shape != e.spec().shape) return;
      const auto cause = find_cause(a, e, result, trial_.execution);
      if (!cause) return;
      const auto [place, is_new] = positions.emplace(cause->what, groups.size());
      if (is_new) {
        groups.push_back({*cause, {}});
      } else {
        groups[place->second].cause.certainty += cause->certainty;
      }
      groups[place->second].names.push_back(result.name);
    });
    std::erase_if(groups, [](const Group& group) { return group.cause.certainty < 1; });
    constexpr std::size_t most_causes = 12;
    groups.resize(std::min(groups.size(), most_causes));
    for (const auto& [cause, names] : groups) {
      std::string hint = fmt::format("{} {}", subject(names), cause.what);
      if (!cause.example.empty()) {
        hint += names.size() == 1 ? ": " + cause.example
                                  : fmt::format(": in {}, {}", excerpt(names[0]), cause.example);
      }
      hints_.push_back(hint + '.');
      explained_.insert(names.begin(), names.end());
    }
  }

  void conclude(std::size_t ties) {
    if (!failures_.empty() || shapes_.empty() || is_wrongly_flagged_) return;
    const Matching matching = match_with(trial_);
    const std::size_t unpaired = matching.actual().names().size() +
                                 matching.expected().names().size() - 2 * shapes_.size() - ties;
    if (unpaired > 0 && !trial_.partial && !trial_.common_names) {
      add_flag_hint(
          fmt::format(
              "Every pair{} matches, but only one side has {}, which this flag leaves unchecked",
              hints_.empty() ? "" : " then",
              format_count(unpaired, ties > 0 ? "other array" : "array")),
          "--common-names");
    }
    if (flag_hints_ > 1) hints_.emplace_back("With all of these flags, the comparison passes.");
  }

  const ArraySet& actual_;
  const ArraySet& expected_;
  /// The user's options, and the flags that have been found so far.
  CompareOptions trial_;
  Comparison& comparison_;
  /// The arrays that fail under `trial_`.
  Results failures_;
  /// The actual shape of every array that is paired under `trial_`.
  std::map<std::string, Shape> shapes_;
  std::set<std::string> explained_;
  Names hints_;
  std::size_t flag_hints_ = 0;
  bool is_wrongly_flagged_ = false;
};

}  // namespace

void add_hints(const ArraySet& actual, const ArraySet& expected, const CompareOptions& options,
               Comparison& comparison) {
  if (comparison.passed) return;
  try {
    Investigation(actual, expected, options, comparison).run();
  } catch (const Error& error) {
    // The verdict stands. This may be an array that the comparison had no need to open.
    comparison.hints = {fmt::format("The search for a cause stopped: {}", error.what())};
  }
}

}  // namespace shardwise
