#include <algorithm>
#include <span>

#include "report/page.hpp"
#include "shardwise/compare.hpp"
#include "verbs/compare/charts.hpp"
#include "verbs/compare/map_chart.hpp"
#include "verbs/compare/wording.hpp"

namespace shardwise {
namespace {

using Kind = page::Table::Kind;
using Positions = std::vector<std::size_t>;
using page::grouped;
using wording::figure;

constexpr std::size_t most_rows = 1000;
constexpr std::size_t most_details = 40;
constexpr std::size_t fewest_for_a_profile = 4;

bool differs(const ArrayComparison& array) {
  return array.mismatches > 0 || !array.histogram.empty();
}

bool lacks_rows(const ArrayComparison& array) {
  return array.actual.rows_left_out > 0 || array.expected.rows_left_out > 0;
}

/// Up to `most` of the candidates, in their order. Room goes first to the earliest failures, which
/// show where a model diverges, and then to the largest errors.
Positions choose(const Comparison& comparison, Positions candidates, std::size_t most) {
  std::ranges::stable_sort(candidates, std::greater(), [&](std::size_t at) {
    const ArrayComparison& array = comparison.arrays[at];
    return std::pair(!array.passed, array.passed ? array.max_abs.value_or(0) : 0);
  });
  candidates.resize(std::min(candidates.size(), most));
  std::ranges::sort(candidates);
  return candidates;
}

template <class Predicate>
Positions where(const Comparison& comparison, Predicate holds) {
  Positions found;
  for (std::size_t at = 0; at < comparison.arrays.size(); ++at) {
    if (holds(comparison.arrays[at])) found.push_back(at);
  }
  return found;
}

Markup name_of(const ArrayComparison& array) {
  return array.name.empty() ? Markup("(unnamed)") : page::name(array.name);
}

Markup link(const Comparison& comparison, std::size_t at, const Positions& detailed) {
  const Markup name = name_of(comparison.arrays[at]);
  return std::ranges::binary_search(detailed, at)
             ? Markup::of(R"(<a href="#array-{}">{}</a>)", at, name)
             : name;
}

std::string ulps(const ArrayComparison& array) {
  return array.max_ulp ? grouped(*array.max_ulp) : "-";
}

/// The figures beside it leave out NaN and infinity, so it says when those are the cause.
std::string mismatches(const ArrayComparison& array) {
  if (array.nonfinite_mismatches == 0) return grouped(array.mismatches);
  return fmt::format("{} ({} not finite)", grouped(array.mismatches),
                     grouped(array.nonfinite_mismatches));
}

/// Three digits would round nearly every cosine to 1.
std::string cosine(const ArrayComparison& array) {
  return array.cosine ? fmt::format("{:.7f}", *array.cosine) : "-";
}

Markup heading(const Comparison& comparison, const Positions& detailed) {
  Markup first_failure;
  const Positions failed = where(comparison, [](const auto& array) { return !array.passed; });
  if (!failed.empty() && comparison.arrays.size() > 1) {
    first_failure = Markup::of(R"(<p id="first-failure">The first to fail is {} (#{}): {}.</p>)",
                               link(comparison, failed[0], detailed), failed[0],
                               wording::outcome(comparison.arrays[failed[0]]));
  }
  std::vector<page::Fact> facts{{"Actual", page::name(comparison.actual_label)},
                                {"Expected", page::name(comparison.expected_label)}};
  for (const std::string& text : wording::tolerances(comparison.arrays)) {
    facts.push_back({"Tolerance", text});
  }
  return page::verdict("shardwise compare", comparison.passed, wording::verdict(comparison),
                       first_failure) +
         page::facts(facts);
}

Markup profile(const Comparison& comparison) {
  if (comparison.arrays.size() < fewest_for_a_profile) return {};
  return charts::draw(
      charts::Profile{.caption = "Largest error of each array, in order",
                      .noun = "array",
                      .count = comparison.arrays.size(),
                      .point = [&](std::size_t at) -> charts::Profile::Point {
                        const ArrayComparison& array = comparison.arrays[at];
                        return {array.nonfinite_mismatches > 0 ? 0 : array.max_abs.value_or(0),
                                !array.passed, array.name};
                      }});
}

Markup overview(const Comparison& comparison, const Positions& detailed) {
  if (comparison.arrays.empty()) return {};
  page::Table table({{"#", Kind::number},
                     {"Result"},
                     {"Name", Kind::name},
                     {"Shape and type"},
                     {"Mismatches", Kind::number},
                     {"Max abs", Kind::number},
                     {"Max rel", Kind::number},
                     {"Cosine", Kind::number}});
  const Positions shown =
      choose(comparison, where(comparison, [](const auto&) { return true; }), most_rows);
  for (const std::size_t at : shown) {
    const ArrayComparison& array = comparison.arrays[at];
    std::vector<Markup> cells{std::to_string(at), page::badge(array.passed),
                              link(comparison, at, detailed)};
    if (array.reason) {
      cells.emplace_back(wording::outcome(array));
    } else {
      cells.insert(cells.end(), {page::shortened(wording::specs(array)), mismatches(array),
                                 figure(array.max_abs), figure(array.max_rel), cosine(array)});
    }
    table.add(cells, !array.passed);
  }

  Markup left_out;
  if (shown.size() < comparison.arrays.size()) {
    const auto failures = static_cast<std::size_t>(
        std::ranges::count(comparison.arrays, false, &ArrayComparison::passed));
    left_out = page::note(Markup::of(
        "The table has the first failures and then the largest errors. It leaves out {} of the {} "
        "arrays, {} of them failing. <code>--json</code> has them all.",
        grouped(comparison.arrays.size() - shown.size()), grouped(comparison.arrays.size()),
        grouped(failures - std::min(failures, most_rows))));
  }
  return page::section("Arrays", profile(comparison) + left_out + table.markup());
}

Markup unpaired(const Comparison& comparison) {
  const auto list = [&](std::string_view title, const std::vector<std::string>& names) {
    return page::name_list(title,
                           comparison.partial ? "Left out of this partial comparison."
                                              : "A name on one side only fails the comparison.",
                           names.size(),
                           [&](std::size_t at) -> std::string_view { return names[at]; });
  };
  return list("Only in actual", comparison.only_in_actual) +
         list("Only in expected", comparison.only_in_expected);
}

Markup not_compared(const Comparison& comparison) {
  const std::vector<LeftOut>& all = comparison.not_compared;
  if (all.empty()) return {};
  page::Table table({{"Name", Kind::name}, {"Reason", Kind::prose}});
  for (const auto& [name, reason] : std::span(all).first(std::min(all.size(), most_rows))) {
    table.add({page::name(name), reason});
  }
  Markup body = table.markup();
  if (all.size() > most_rows) {
    body += page::note(Markup::of("And {} more, which <code>--json</code> lists.",
                                  grouped(all.size() - most_rows)));
  }
  return page::section("Not compared", body);
}

Markup rows_left_out(const Comparison& comparison) {
  const Positions all = where(comparison, lacks_rows);
  if (all.empty()) return {};
  page::Table table({{"Name", Kind::name},
                     {"Last rows of actual", Kind::number},
                     {"Last rows of expected", Kind::number}});
  const Positions shown = choose(comparison, all, most_details);
  for (const std::size_t at : shown) {
    const ArrayComparison& array = comparison.arrays[at];
    table.add({name_of(array), grouped(array.actual.rows_left_out),
               grouped(array.expected.rows_left_out)});
  }
  Markup body = table.markup();
  if (shown.size() < all.size()) {
    body += page::note(Markup::of("And {} more, which <code>--json</code> lists.",
                                  grouped(all.size() - shown.size())));
  }
  return page::section("Rows left out", body);
}

Markup worst_elements(const ArrayComparison& array) {
  if (array.worst.empty()) return {};
  page::Table table(
      {{"Index"}, {"Actual", Kind::number}, {"Expected", Kind::number}, {"Error", Kind::number}});
  for (const Difference& difference : array.worst) {
    table.add({wording::index(difference.index),
               page::shortened(wording::value(difference.actual, array.actual.spec.dtype)),
               page::shortened(wording::value(difference.expected, array.expected.spec.dtype)),
               figure(difference.error)});
  }
  return Markup::of("<h4>{}</h4>{}",
                    array.mismatches > 0 ? "Worst mismatches" : "Largest errors, which all match",
                    table.markup());
}

Markup figures(const ArrayComparison& array) {
  std::vector<page::Fact> facts{{"Shape and type", page::shortened(wording::specs(array))},
                                {"Tolerance", wording::tolerance(array.tolerance)},
                                {"Max abs", figure(array.max_abs)},
                                {"Mean abs", figure(array.mean_abs)},
                                {"Max rel", figure(array.max_rel)},
                                {"Max ULP", ulps(array)},
                                {"Cosine", cosine(array)}};
  const auto add_counts = [&](std::string_view label, std::uint64_t actual,
                              std::uint64_t expected) {
    if (actual == 0 && expected == 0) return;
    facts.push_back(
        {label, Markup::of("{} in actual, {} in expected", grouped(actual), grouped(expected))});
  };
  add_counts("NaN", array.actual.nan, array.expected.nan);
  add_counts("Infinite", array.actual.inf, array.expected.inf);
  return page::facts(facts);
}

Markup detail(const ArrayComparison& array, std::size_t at) {
  Markup summary = Markup::of("<p>{}.</p>", wording::outcome(array));
  if (array.mismatches > 0) {
    summary += Markup::of("<p>{}</p>", wording::remedy(array));
  }
  const Markup histogram =
      charts::draw(charts::Histogram{.caption = "Elements by size of error",
                                     .noun = "element",
                                     .equal = array.equal,
                                     .bins = array.histogram,
                                     .nonfinite = array.nonfinite_mismatches,
                                     .limit = {"atol", array.tolerance.atol.value_or(0)}});
  return Markup::of("<article id=\"array-{}\"><h3>{} {}</h3>{}</article>\n", at,
                    page::badge(array.passed), name_of(array),
                    summary + figures(array) +
                        page::side_by_side(histogram + charts::draw_map(array)) +
                        worst_elements(array));
}

Markup details(const Comparison& comparison, const Positions& detailed, std::size_t differing) {
  if (detailed.empty()) return {};
  Markup body;
  if (detailed.size() < differing) {
    body = page::note(Markup::of(
        "These are {} of the {} arrays that differ: the first failures, then the largest errors.",
        detailed.size(), grouped(differing)));
  }
  for (const bool passed : {false, true}) {
    for (const std::size_t at : detailed) {
      if (comparison.arrays[at].passed == passed) body += detail(comparison.arrays[at], at);
    }
  }
  return page::section("Differences", body);
}

}  // namespace

std::string to_html(const Comparison& comparison) {
  const Positions differing = where(comparison, differs);
  const Positions detailed = choose(comparison, differing, most_details);
  return page::document(fmt::format("{}: {} against {}", comparison.passed ? "PASS" : "FAIL",
                                    page::shortened(comparison.actual_label),
                                    page::shortened(comparison.expected_label)),
                        heading(comparison, detailed) + unpaired(comparison) +
                            not_compared(comparison) + rows_left_out(comparison) +
                            overview(comparison, detailed) +
                            details(comparison, detailed, differing.size()),
                        charts::map_style());
}

}  // namespace shardwise
