#include "verbs/compare/report.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <functional>
#include <iterator>
#include <numeric>
#include <optional>
#include <set>
#include <tuple>

#include "base/text.hpp"
#include "report/document.hpp"
#include "verbs/compare/charts.hpp"
#include "verbs/compare/wording.hpp"

namespace shardwise {
namespace {

using doc::figure;
using doc::grouped;
using ColumnKind = doc::Table::Kind;
using Positions = std::vector<std::size_t>;

/// How many of a kind each form of the report has room for.
struct MostShown {
  std::size_t terminal;
  std::size_t page;
};
constexpr MostShown most_listed{60, 1000};
constexpr MostShown most_detailed{3, 40};
constexpr MostShown most_not_compared{10, 1000};

/// Three digits would round nearly every cosine to 1.
std::string cosine_text(const ArrayComparison& array) {
  return array.cosine ? fmt::format("{:.9f}", *array.cosine) : "-";
}

/// "3 in actual, 0 in expected", or nothing if both are 0.
std::string on_each_side(std::uint64_t actual, std::uint64_t expected, std::string_view what) {
  if (actual == 0 && expected == 0) return "";
  return fmt::format("{} {} in actual, {} in expected", grouped(actual), what, grouped(expected));
}

/// How far off it is, in a measure that suits arrays of any scale.
std::pair<double, double> size_of_error(const ArrayComparison& array) {
  return {array.noise_ratio.value_or(0), array.relative_rms.value_or(array.max_abs.value_or(0))};
}

/// Up to `most` of the candidates, in their order. Room goes first to the earliest failures, which
/// show where a model diverges, then to arrays with rows left out, then to the largest errors.
Positions most_notable(const Comparison& comparison, Positions candidates, std::size_t most) {
  std::ranges::stable_sort(candidates, std::greater(), [&](std::size_t at) {
    const ArrayComparison& array = comparison.arrays[at];
    if (!array.passed) return std::tuple(true, true, std::pair(0.0, 0.0));
    return std::tuple(false, array.actual.rows_left_out + array.expected.rows_left_out > 0,
                      size_of_error(array));
  });
  candidates.resize(std::min(candidates.size(), most));
  std::ranges::sort(candidates);
  return candidates;
}

template <class Predicate>
Positions arrays_where(const Comparison& comparison, Predicate holds) {
  Positions found(comparison.arrays.size());
  std::iota(found.begin(), found.end(), 0);
  std::erase_if(found, [&](std::size_t at) { return !holds(comparison.arrays[at]); });
  return found;
}

std::string section_id(std::size_t at) { return fmt::format("array-{}", at); }

/// It is a link if the array is among the `detailed`.
doc::Phrase array_name(const Comparison& comparison, std::size_t at,
                       const Positions& detailed = {}) {
  const std::string& text = comparison.arrays[at].name;
  const doc::Phrase name = text.empty() ? "(unnamed)" : doc::name(text);
  return std::ranges::binary_search(detailed, at) ? doc::link(section_id(at), name) : name;
}

/// "model.safetensors (272 arrays of bfloat16)". Only the compared arrays' types are known.
doc::Phrase side_text(const Comparison& comparison, const std::string& label,
                      ArrayComparison::Side ArrayComparison::*side, std::size_t unpaired) {
  const std::size_t count = comparison.arrays.size() + unpaired;
  if (count == 1) return doc::name(label);
  std::set<std::string> types;
  for (const ArrayComparison& array : comparison.arrays) {
    types.insert(doc::shortened((array.*side).spec.dtype.name()));
  }
  const bool names_types = unpaired == 0 && !types.empty() && types.size() <= 2;
  return doc::name(label) +
         fmt::format(" ({}{})", format_count(count, "array"),
                     names_types ? fmt::format(" of {}", fmt::join(types, " and ")) : "");
}

std::optional<std::size_t> highest_ratio(const Comparison& comparison) {
  const auto found = std::ranges::max_element(comparison.arrays, {}, &ArrayComparison::noise_ratio);
  if (found == comparison.arrays.end() || !found->noise_ratio) return std::nullopt;
  return static_cast<std::size_t>(found - comparison.arrays.begin());
}

/// Whether zeros would be within the noise. A pass says little about such an array.
bool would_pass_zeros(const Comparison& comparison, const ArrayComparison& array) {
  return array.noise && array.expected_rms > 0 &&
         *array.noise * comparison.noise_factor >= array.expected_rms;
}

doc::Names names_of_arrays(const Comparison& comparison, std::string_view label,
                           std::string meaning, const Positions& chosen) {
  return {label, std::move(meaning), chosen.size(),
          [&comparison, chosen](std::size_t at) -> std::string_view {
            return comparison.arrays[chosen[at]].name;
          }};
}

doc::Section facts_section(const Comparison& comparison, const Positions& detailed) {
  doc::Facts facts{
      {"Actual", side_text(comparison, comparison.actual_label, &ArrayComparison::actual,
                           comparison.only_in_actual.size())},
      {"Expected", side_text(comparison, comparison.expected_label, &ArrayComparison::expected,
                             comparison.only_in_expected.size())}};
  if (comparison.baseline_label)
    facts.push_back({"Baseline", doc::name(*comparison.baseline_label)});
  if (comparison.arrays.size() > 1) {
    for (const auto& text : wording::tolerance_groups(comparison)) {
      facts.push_back({"Tolerance", text});
    }
    if (const auto at = highest_ratio(comparison)) {
      facts.push_back({"Highest ratio", wording::noise_ratio(comparison, comparison.arrays[*at]) +
                                            ", in " + array_name(comparison, *at, detailed)});
    }
  }
  return {.blocks = {facts}};
}

/// The names about which the verdict says little or nothing.
doc::Section names_section(const Comparison& comparison) {
  const auto list = [&](std::string_view label, const std::vector<std::string>& names) {
    return doc::Names{label,
                      comparison.partial        ? "Left out of this partial comparison."
                      : comparison.common_names ? "Left out, since only common names are compared."
                                                : "A name on one side only fails the comparison.",
                      names.size(),
                      [&names](std::size_t at) -> std::string_view { return names[at]; }};
  };
  return {
      .blocks = {
          list("Only in actual", comparison.only_in_actual),
          list("Only in expected", comparison.only_in_expected),
          names_of_arrays(
              comparison, "So noisy in the baseline that even zeros could pass",
              "The error that is allowed is as large as the values, so a pass says little.",
              arrays_where(comparison, std::bind_front(would_pass_zeros, std::cref(comparison))))}};
}

doc::Section not_compared_section(const std::vector<LeftOut>& all) {
  doc::Table table{.columns = {{doc::page_only("Name"), ColumnKind::name},
                               {doc::page_only("Reason"), ColumnKind::prose}},
                   .total = all.size()};
  for (std::size_t i = 0; i < std::min(all.size(), most_not_compared.page); ++i) {
    table.rows.push_back({.cells = {doc::name(all[i].name), all[i].reason},
                          .page_only = i >= most_not_compared.terminal});
  }
  return {.heading = "Not compared",
          .blocks = {table},
          .is_folded = all.size() > most_not_compared.terminal};
}

/// What the figures in an array's row do not show. They leave out NaN and infinity.
std::string row_notes(const Comparison& comparison, const ArrayComparison& array) {
  if (array.reason) return *array.reason;
  std::vector<std::string> notes;
  if (array.is_explained) notes.emplace_back("see the hints");
  if (would_pass_zeros(comparison, array)) notes.emplace_back("noisy baseline");
  if (array.nonfinite_mismatches > 0) {
    notes.push_back(grouped(array.nonfinite_mismatches) + " not finite");
  }
  if (const auto rows = wording::rows_left_out(array); !rows.empty()) {
    notes.push_back(rows + " left out");
  }
  return fmt::format("{}", fmt::join(notes, "; "));
}

/// The `listed` arrays in their own order, which for a model's layers shows where the errors begin.
doc::Table arrays_table(const Comparison& comparison, const Positions& listed,
                        const Positions& in_terminal, const Positions& detailed) {
  // A narrow page shows the first columns, so they have what decides the result.
  doc::Table table{.columns = {{"#", ColumnKind::number},
                               {doc::page_only("Result")},
                               {"Array", ColumnKind::name},
                               {"Noise ratio", ColumnKind::number},
                               {"Relative RMS", ColumnKind::number},
                               {"Mismatches", ColumnKind::number},
                               {"Max abs", ColumnKind::number},
                               {"Cosine", ColumnKind::number},
                               {"Actual array"},
                               {"Notes", ColumnKind::prose}}};
  for (const std::size_t at : listed) {
    const ArrayComparison& array = comparison.arrays[at];
    const std::string actual_spec =
        format_shape(array.actual.spec.shape) + " " + array.actual.spec.dtype.name();
    table.rows.push_back(
        {.cells = {doc::page_only(std::to_string(at)), doc::badge(array.passed),
                   array_name(comparison, at, detailed), wording::noise_ratio(comparison, array),
                   figure(array.relative_rms),
                   array.reason ? "-"
                                : grouped(array.mismatches) + " of " + grouped(array.elements),
                   figure(array.max_abs), comparison.baseline_label ? "" : cosine_text(array),
                   doc::page_only(array.reason ? "-" : doc::shortened(actual_spec)),
                   row_notes(comparison, array)},
         .failed = !array.passed,
         .page_only = !std::ranges::binary_search(in_terminal, at)});
  }
  return table;
}

/// One table of a few arrays. Of many, those that pass are folded away under those that fail.
std::vector<doc::Section> overview_sections(const Comparison& comparison,
                                            const Positions& detailed) {
  const auto& arrays = comparison.arrays;
  const bool are_few = arrays.size() <= most_listed.terminal;
  const auto has_rows_left_out = [](const ArrayComparison& array) {
    return !wording::rows_left_out(array).empty();
  };
  const auto is_for_terminal = [&](const ArrayComparison& array) {
    return are_few || !array.passed || has_rows_left_out(array);
  };
  const Positions in_terminal =
      most_notable(comparison, arrays_where(comparison, is_for_terminal), most_listed.terminal);
  const Positions listed = most_notable(
      comparison, arrays_where(comparison, [](const auto&) { return true; }), most_listed.page);
  const std::size_t failures =
      arrays_where(comparison, std::not_fn(&ArrayComparison::passed)).size();

  std::vector<doc::Section> sections;
  const auto add = [&](std::string_view heading, std::size_t total, std::optional<bool> passed) {
    Positions rows = listed;
    if (passed) std::erase_if(rows, [&](std::size_t at) { return arrays[at].passed != *passed; });
    doc::Table table = arrays_table(comparison, rows, in_terminal, detailed);
    table.total = total;
    sections.push_back({.heading = doc::page_only(fmt::format("{} ({})", heading, grouped(total))),
                        .blocks = {std::move(table)},
                        .is_folded = passed == true});
  };
  if (are_few || failures == 0) {
    add("Arrays", arrays.size(), std::nullopt);
  } else {
    add("Arrays that fail", failures, false);
    add("Arrays that pass", arrays.size() - failures, true);
  }

  std::string selection;
  if (arrays.size() > most_listed.page) {
    selection = fmt::format(
        "The page lists the first failures and then the largest errors. It leaves out {} of the {} "
        "arrays, {} of them failing.",
        grouped(arrays.size() - most_listed.page), grouped(arrays.size()),
        grouped(failures - std::min(failures, most_listed.page)));
  }
  // Failures may crowd these out of the table.
  Positions cut = arrays_where(comparison, has_rows_left_out);
  if (std::ranges::includes(in_terminal, cut)) cut.clear();
  sections.push_back(
      {.blocks = {doc::Note{doc::page_only(selection)},
                  names_of_arrays(comparison, "Arrays with rows left out",
                                  "One side has more rows. The JSON report counts them.", cut)}});
  return sections;
}

doc::Facts array_facts(const Comparison& comparison, const ArrayComparison& array) {
  doc::Facts facts{{"Compared", doc::shortened(wording::specs(array))}};
  if (array.reason) return facts;
  facts.push_back({"Tolerance", wording::tolerance_of(comparison, array)});
  if (array.max_abs) {
    facts.push_back({"Noise ratio", wording::noise_ratio(comparison, array), "overall"});
    facts.push_back({"Noise", array.noise ? figure(array.noise) : "", "overall"});
    facts.push_back({"RMS error", figure(array.rms_error), "overall"});
    facts.push_back({"Relative RMS", figure(array.relative_rms), "overall"});
    facts.push_back({"Max abs", figure(array.max_abs), "errors"});
    facts.push_back({"Mean abs", figure(array.mean_abs), "errors"});
    facts.push_back({"Max rel", figure(array.max_rel), "errors"});
    facts.push_back({"Max ULP", array.max_ulp ? grouped(*array.max_ulp) : "-", "errors"});
    facts.push_back({"Cosine", cosine_text(array), "errors"});
  }
  facts.push_back({"Not finite", on_each_side(array.actual.nan, array.expected.nan, "NaN")});
  facts.push_back({"Not finite", on_each_side(array.actual.inf, array.expected.inf, "infinite")});
  facts.push_back({"Left out", wording::rows_left_out(array)});
  return facts;
}

doc::Table worst_elements(const ArrayComparison& array) {
  const bool all_match = array.mismatches == 0;
  doc::Table table{.columns = {{"Index", ColumnKind::number},
                               {"Actual", ColumnKind::number},
                               {"Expected", ColumnKind::number},
                               {"Error", ColumnKind::number}},
                   .caption = all_match ? "Largest errors" : "Worst mismatches"};
  for (const auto& [index, actual, expected, error] : array.worst) {
    table.rows.push_back(
        {.cells = {fmt::format("[{}]", fmt::join(index, ", ")),
                   doc::shortened(format_value(actual, array.actual.spec.dtype)),
                   doc::shortened(format_value(expected, array.expected.spec.dtype)),
                   figure(error)},
         .page_only = all_match && array.passed});
  }
  return table;
}

doc::Charts layers_chart(const Comparison& comparison) {
  return {[&comparison] { return chart::draw_layers(comparison); }};
}

/// The first failure of many is shown with its place among them.
doc::Section array_section(const Comparison& comparison, std::size_t at,
                           bool is_first_failure = false) {
  const ArrayComparison& array = comparison.arrays[at];
  const auto charts = [&array] {
    return chart::draw(chart::Histogram{
               .caption = "Elements by size of error",
               .noun = "element",
               .equal = array.equal,
               .bins = array.histogram,
               .nonfinite = array.nonfinite_mismatches,
               .limit = {array.noise ? "gross error" : "atol", array.tolerance.atol.value_or(0)}}) +
           chart::draw_map(array);
  };
  const doc::Phrase heading = doc::page_only(doc::badge(array.passed) + " ") +
                              (is_first_failure ? "The first to fail is " : "") +
                              array_name(comparison, at) + ": " +
                              wording::outcome(comparison, array) + ".";
  // The outcome of a lone array is the verdict.
  return {
      .heading = comparison.arrays.size() == 1 ? doc::page_only(heading) : heading,
      .blocks = {doc::Paragraph{wording::remedy(comparison, array)}, array_facts(comparison, array),
                 is_first_failure ? doc::Block(layers_chart(comparison)) : doc::Paragraph{},
                 doc::Charts{charts}, worst_elements(array)},
      .id = section_id(at)};
}

bool differs(const ArrayComparison& array) {
  return array.mismatches > 0 || !array.histogram.empty();
}

/// The details of each of these arrays but the first failure, which has its own place.
std::vector<doc::Section> further_sections(const Comparison& comparison, Positions detailed,
                                           std::optional<std::size_t> first_failure) {
  const auto& arrays = comparison.arrays;
  std::size_t differing = arrays_where(comparison, differs).size();
  if (first_failure) {
    std::erase(detailed, *first_failure);
    if (differs(arrays[*first_failure])) --differing;
  }
  if (detailed.empty()) return {};
  const std::string selection = fmt::format(
      "{} of the {}{} that differ{}: failures in order, then the largest errors.", detailed.size(),
      first_failure ? "other " : "", format_count(differing, "array"), differing == 1 ? "s" : "");
  std::vector<doc::Section> sections{
      {.heading = "Differences", .blocks = {doc::Note{selection}}, .page_only = true}};
  std::ranges::stable_sort(detailed, std::greater(), [&](std::size_t at) {
    return std::pair(!arrays[at].passed,
                     arrays[at].passed ? size_of_error(arrays[at]) : std::pair(0.0, 0.0));
  });
  for (std::size_t i = 0; i < detailed.size(); ++i) {
    doc::Section& section = sections.emplace_back(array_section(comparison, detailed[i]));
    section.page_only = arrays[detailed[i]].passed || i + 1 >= most_detailed.terminal;
  }
  return sections;
}

doc::Document document_of(const Comparison& comparison) {
  const auto& arrays = comparison.arrays;
  std::optional<std::size_t> first_failure;
  if (const auto found = std::ranges::find(arrays, false, &ArrayComparison::passed);
      found != arrays.end()) {
    first_failure = static_cast<std::size_t>(found - arrays.begin());
  }
  Positions detailed =
      most_notable(comparison, arrays_where(comparison, differs), most_detailed.page);
  // The first failure may have no errors to show, as when the shapes differ.
  if (first_failure && !differs(arrays[*first_failure])) {
    detailed.insert(std::ranges::lower_bound(detailed, *first_failure), *first_failure);
  }

  doc::Document document{
      .command = "shardwise compare",
      .title = fmt::format("{}: {} against {}", comparison.passed ? "PASS" : "FAIL",
                           doc::shortened(comparison.actual_label),
                           doc::shortened(comparison.expected_label)),
      .passed = comparison.passed,
      .headline = doc::verdict(comparison.passed, verdict_of(comparison))};
  const auto add = [&](std::vector<doc::Section> more) {
    std::ranges::move(more, std::back_inserter(document.sections));
  };
  add({facts_section(comparison, detailed), {.blocks = {doc::Hints{comparison.hints}}}});
  if (arrays.size() == 1) {
    add({array_section(comparison, 0)});
  } else if (first_failure) {
    add({array_section(comparison, *first_failure, true)});
  } else {
    add({{.blocks = {layers_chart(comparison)}}});
  }
  add({names_section(comparison), not_compared_section(comparison.not_compared)});
  if (arrays.size() > 1) {
    add(overview_sections(comparison, detailed));
    add(further_sections(comparison, detailed, first_failure));
  }
  return document;
}

}  // namespace

std::string to_text(const Comparison& comparison) { return render_text(document_of(comparison)); }

std::string to_html(const Comparison& comparison) { return render_html(document_of(comparison)); }

}  // namespace shardwise
