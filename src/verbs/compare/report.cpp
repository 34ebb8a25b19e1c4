#include "verbs/compare/report.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <numeric>
#include <tuple>

#include "base/scalars.hpp"
#include "base/text.hpp"
#include "report/document.hpp"
#include "verbs/compare/charts.hpp"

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

std::string real_text(double value, const DType& dtype, bool with_sign = false) {
  const auto form = fmt::runtime(with_sign ? "{:+}" : "{}");
  if (std::isnan(value)) return with_sign ? "+nan" : "nan";
  return info(part_of(dtype.scalar())).size <= sizeof(float)
             ? fmt::format(form, static_cast<float>(value))
             : fmt::format(form, value);
}

std::string names_on_one_side(const Comparison& comparison) {
  const std::size_t count = comparison.only_in_actual.size() + comparison.only_in_expected.size();
  if (count == 0) return "";
  return fmt::format("; {} on one side only{}", format_count(count, "name"),
                     comparison.partial ? ", left out" : "");
}

/// "rtol=1.3e-06, atol=1e-05"
std::string tolerance_with(const Tolerance& tolerance, std::string_view atol) {
  std::string text = tolerance.exact
                         ? "the same bits"
                         : fmt::format("rtol={}, atol={}", tolerance.rtol.value_or(0), atol);
  if (tolerance.ulps) text += fmt::format(", ulps={}", *tolerance.ulps);
  if (tolerance.equal_nan) text += ", NaN equals NaN";
  if (tolerance.outliers > 0) text += ", " + format_count(tolerance.outliers, "outlier");
  if (tolerance.outlier_fraction > 0) {
    text += fmt::format(", {:g}% outliers", 100 * tolerance.outlier_fraction);
  }
  return text;
}

/// Each tolerance that these arrays were compared with. Those that differ only in `atol`, as they
/// do by default, are one: "rtol=1.3e-06, atol=5e-09 to 1e-05, for 12 arrays".
std::vector<std::string> tolerance_groups(const std::vector<ArrayComparison>& arrays) {
  struct Group {
    Tolerance tolerance;
    double least_atol;
    double most_atol;
    std::uint64_t arrays;
  };
  const auto but_atol = [](const Tolerance& one) {
    return std::tie(one.rtol, one.ulps, one.exact, one.equal_nan, one.outliers,
                    one.outlier_fraction);
  };
  std::vector<Group> groups;
  for (const ArrayComparison& array : arrays) {
    if (array.reason) continue;
    const double atol = array.tolerance.atol.value_or(0);
    auto group = std::ranges::find_if(groups, [&](const Group& other) {
      return but_atol(other.tolerance) == but_atol(array.tolerance);
    });
    if (group == groups.end()) group = groups.insert(group, {array.tolerance, atol, atol, 0});
    group->least_atol = std::min(group->least_atol, atol);
    group->most_atol = std::max(group->most_atol, atol);
    ++group->arrays;
  }
  std::vector<std::string> texts;
  texts.reserve(groups.size());
  for (const auto& [shared, least, most, count] : groups) {
    const std::string atol =
        least == most ? fmt::format("{}", most) : fmt::format("{} to {}", least, most);
    texts.push_back(
        fmt::format("{}, for {}", tolerance_with(shared, atol), format_count(count, "array")));
  }
  return texts;
}

/// "(3, 4) float32", or both sides' with "against" between if they differ.
std::string specs_text(const ArrayComparison& array) {
  const ArraySpec& a = array.actual.spec;
  const ArraySpec& e = array.expected.spec;
  std::string first = fmt::format("{} {}", format_shape(a.shape), a.dtype.name());
  if (a == e) return first;
  return fmt::format("{} against {}{}", first,
                     a.shape == e.shape ? "" : format_shape(e.shape) + " ", e.dtype.name());
}

/// "12 of 4096 elements (0.293%) do not match", or the reason why none was compared.
std::string outcome_text(const ArrayComparison& array) {
  if (array.reason) return *array.reason;
  const std::string elements = format_count(array.elements, "element");
  if (array.mismatches == 0) return elements + (array.elements == 1 ? " matches" : " match");
  const double share = static_cast<double>(array.mismatches) / static_cast<double>(array.elements);
  return fmt::format("{} of {} ({:.3g}%) {} not match{}", array.mismatches, elements, 100 * share,
                     array.mismatches == 1 ? "does" : "do",
                     array.passed ? ", which is allowed" : "");
}

/// The tolerance with which its mismatches would match, or why there is none.
std::string remedy_text(const ArrayComparison& array) {
  if (array.mismatches == 0) return "";
  if (array.nonfinite_mismatches > 0) {
    const bool may_be_paired = !array.tolerance.equal_nan && array.actual.nan > 0 &&
                               array.actual.nan == array.expected.nan;
    return fmt::format("No tolerance passes: {} of the mismatches {} NaN or infinite.{}",
                       array.nonfinite_mismatches, array.nonfinite_mismatches == 1 ? "is" : "are",
                       may_be_paired ? " NaN matches NaN only with equal_nan (--equal-nan)." : "");
  }
  if (!array.min_atol) {
    if (!array.max_abs) return "No tolerance applies, since the elements are compared as bytes.";
    return *array.max_abs == 0 ? "The values are equal, and differ only in the sign of zero."
                               : "No tolerance passes: an error is too large for float64.";
  }
  // Both are named, since giving one sets the other to 0.
  std::string text =
      fmt::format("Would pass with rtol={}, atol={}", array.tolerance.rtol.value_or(0),
                  doc::rounded_up(*array.min_atol));
  // A count of steps in the millions is no tolerance that anyone means.
  if (array.max_ulp && *array.max_ulp <= 1024)
    text += fmt::format(", or with ulps={}", *array.max_ulp);
  if (!array.is_atol_scaled) return text + ".";
  return fmt::format(
      "{}. The default atol follows the expected values, whose root mean square is {}: give a "
      "larger one if they are mere noise.",
      text, figure(array.expected_rms));
}

/// Three digits would round nearly every cosine to 1.
std::string cosine_text(const ArrayComparison& array) {
  return array.cosine ? fmt::format("{:.9f}", *array.cosine) : "-";
}

/// "3 in actual, 0 in expected", or nothing if both are 0.
std::string on_each_side(std::uint64_t actual, std::uint64_t expected, std::string_view what) {
  if (actual == 0 && expected == 0) return "";
  return fmt::format("{} {} in actual, {} in expected", grouped(actual), what, grouped(expected));
}

/// "the last 2 rows of actual", or nothing. Only the longer side has rows left out.
std::string rows_left_out(const ArrayComparison& array) {
  const std::uint64_t count = array.actual.rows_left_out + array.expected.rows_left_out;
  if (count == 0) return "";
  return fmt::format("the last {} of {}", format_count(count, "row"),
                     array.actual.rows_left_out > 0 ? "actual" : "expected");
}

/// Up to `most` of the candidates, in their order. Room goes first to the earliest failures, which
/// show where a model diverges, then to arrays with rows left out, then to the largest errors.
Positions most_notable(const Comparison& comparison, Positions candidates, std::size_t most) {
  std::ranges::stable_sort(candidates, std::greater(), [&](std::size_t at) {
    const ArrayComparison& array = comparison.arrays[at];
    if (!array.passed) return std::tuple(true, true, 0.0);
    return std::tuple(false, array.actual.rows_left_out + array.expected.rows_left_out > 0,
                      array.max_abs.value_or(0));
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

doc::Section sides_section(const Comparison& comparison) {
  doc::Facts facts{{"Actual", doc::name(comparison.actual_label)},
                   {"Expected", doc::name(comparison.expected_label)}};
  if (comparison.arrays.size() > 1) {
    for (const auto& text : tolerance_groups(comparison.arrays))
      facts.push_back({"Tolerance", text});
  }
  const auto list = [&](std::string_view label, const std::vector<std::string>& names) {
    return doc::Names{label,
                      comparison.partial ? "Left out of this partial comparison."
                                         : "A name on one side only fails the comparison.",
                      names.size(),
                      [&names](std::size_t at) -> std::string_view { return names[at]; }};
  };
  return {.blocks = {facts, list("Only in actual", comparison.only_in_actual),
                     list("Only in expected", comparison.only_in_expected)}};
}

doc::Section not_compared_section(const std::vector<LeftOut>& all) {
  doc::Table table{.columns = {{doc::page_only("Name"), ColumnKind::name},
                               {doc::page_only("Reason"), ColumnKind::prose}},
                   .total = all.size()};
  for (std::size_t i = 0; i < std::min(all.size(), most_not_compared.page); ++i) {
    table.rows.push_back({.cells = {doc::name(all[i].name), all[i].reason},
                          .page_only = i >= most_not_compared.terminal});
  }
  return {"Not compared", {table}};
}

Markup error_profile(const Comparison& comparison) {
  constexpr std::size_t fewest_arrays = 4;
  if (comparison.arrays.size() < fewest_arrays) return {};
  const auto point = [&](std::size_t at) -> chart::Profile::Point {
    const ArrayComparison& array = comparison.arrays[at];
    return {array.nonfinite_mismatches > 0 ? 0 : array.max_abs.value_or(0), !array.passed,
            array.name};
  };
  return chart::draw(chart::Profile{.caption = "Largest error of each array, in order",
                                    .noun = "array",
                                    .count = comparison.arrays.size(),
                                    .point = point});
}

/// What the figures in an array's row do not show. They leave out NaN and infinity.
std::string row_notes(const ArrayComparison& array) {
  if (array.reason) return *array.reason;
  std::vector<std::string> notes;
  if (array.nonfinite_mismatches > 0) {
    notes.push_back(grouped(array.nonfinite_mismatches) + " not finite");
  }
  if (const auto rows = rows_left_out(array); !rows.empty()) notes.push_back(rows + " left out");
  return fmt::format("{}", fmt::join(notes, "; "));
}

/// The arrays in their own order, which for a model's layers shows where the errors begin.
doc::Section overview_section(const Comparison& comparison, const Positions& detailed) {
  const auto& arrays = comparison.arrays;
  const Positions all = arrays_where(comparison, [](const auto&) { return true; });
  const Positions in_terminal =
      most_notable(comparison,
                   arrays_where(comparison,
                                [&](const ArrayComparison& array) {
                                  return arrays.size() <= most_listed.terminal || !array.passed ||
                                         !rows_left_out(array).empty();
                                }),
                   most_listed.terminal);
  doc::Table table{.columns = {{"#", ColumnKind::number},
                               {doc::page_only("Result")},
                               {"Array", ColumnKind::name},
                               {"Shape and type"},
                               {"Mismatches", ColumnKind::number},
                               {"Max abs", ColumnKind::number},
                               {"Max rel", ColumnKind::number},
                               {"Cosine", ColumnKind::number},
                               {"Notes", ColumnKind::prose}},
                   .total = arrays.size()};
  for (const std::size_t at : most_notable(comparison, all, most_listed.page)) {
    const ArrayComparison& array = arrays[at];
    table.rows.push_back(
        {.cells = {doc::page_only(std::to_string(at)), doc::badge(array.passed),
                   array_name(comparison, at, detailed),
                   doc::page_only(array.reason ? "-" : doc::shortened(specs_text(array))),
                   array.reason ? "-"
                                : grouped(array.mismatches) + " of " + grouped(array.elements),
                   figure(array.max_abs), figure(array.max_rel), cosine_text(array),
                   row_notes(array)},
         .failed = !array.passed,
         .page_only = !std::ranges::binary_search(in_terminal, at)});
  }
  std::string selection;
  if (arrays.size() > most_listed.page) {
    const std::size_t failures =
        arrays_where(comparison, std::not_fn(&ArrayComparison::passed)).size();
    selection = fmt::format(
        "The table has the first failures and then the largest errors. It leaves out {} of the {} "
        "arrays, {} of them failing.",
        grouped(arrays.size() - most_listed.page), grouped(arrays.size()),
        grouped(failures - std::min(failures, most_listed.page)));
  }
  // Failures may crowd these out of the table.
  const Positions cut = arrays_where(
      comparison, [](const ArrayComparison& array) { return !rows_left_out(array).empty(); });
  const doc::Names cut_names{
      "Arrays with rows left out", "One side has more rows. The JSON report counts them.",
      std::ranges::includes(in_terminal, cut) ? 0 : cut.size(),
      [&arrays, cut](std::size_t at) -> std::string_view { return arrays[cut[at]].name; }};
  return {doc::page_only("Arrays"),
          {doc::Charts{[&comparison] { return error_profile(comparison); }},
           doc::Note{doc::page_only(selection)}, table, cut_names}};
}

doc::Facts array_facts(const ArrayComparison& array) {
  doc::Facts facts{{"Compared", doc::shortened(specs_text(array))}};
  if (array.reason) return facts;
  const std::string atol = fmt::format("{}", array.tolerance.atol.value_or(0));
  facts.push_back({"Tolerance", tolerance_with(array.tolerance, atol)});
  if (array.max_abs) {
    facts.push_back({"Max abs", figure(array.max_abs), "errors"});
    facts.push_back({"Mean abs", figure(array.mean_abs), "errors"});
    facts.push_back({"Max rel", figure(array.max_rel), "errors"});
    facts.push_back({"Max ULP", array.max_ulp ? grouped(*array.max_ulp) : "-", "errors"});
    facts.push_back({"Cosine", cosine_text(array), "errors"});
  }
  facts.push_back({"Not finite", on_each_side(array.actual.nan, array.expected.nan, "NaN")});
  facts.push_back({"Not finite", on_each_side(array.actual.inf, array.expected.inf, "infinite")});
  facts.push_back({"Left out", rows_left_out(array)});
  return facts;
}

doc::Table worst_elements(const ArrayComparison& array) {
  const bool all_match = array.mismatches == 0;
  doc::Table table{.columns = {{"Index"},
                               {"Actual", ColumnKind::number},
                               {"Expected", ColumnKind::number},
                               {"Error", ColumnKind::number}},
                   .caption = all_match ? "Largest errors, which all match" : "Worst mismatches"};
  for (const auto& [index, actual, expected, error] : array.worst) {
    table.rows.push_back(
        {.cells = {fmt::format("[{}]", fmt::join(index, ", ")),
                   doc::shortened(format_value(actual, array.actual.spec.dtype)),
                   doc::shortened(format_value(expected, array.expected.spec.dtype)),
                   figure(error)},
         .page_only = all_match});
  }
  return table;
}

doc::Section array_section(const Comparison& comparison, std::size_t at) {
  const ArrayComparison& array = comparison.arrays[at];
  const auto charts = [&array] {
    return chart::draw(chart::Histogram{.caption = "Elements by size of error",
                                        .noun = "element",
                                        .equal = array.equal,
                                        .bins = array.histogram,
                                        .nonfinite = array.nonfinite_mismatches,
                                        .limit = {"atol", array.tolerance.atol.value_or(0)}}) +
           chart::draw_map(array);
  };
  const doc::Phrase heading = doc::page_only(doc::badge(array.passed) + " ") +
                              array_name(comparison, at) + ": " + outcome_text(array) + ".";
  // The outcome and the remedy of a lone array stand at the top of the report.
  const bool is_alone = comparison.arrays.size() == 1;
  return {.heading = is_alone ? doc::page_only(heading) : heading,
          .blocks = {doc::Paragraph{is_alone ? "" : remedy_text(array)}, array_facts(array),
                     doc::Charts{charts}, worst_elements(array)},
          .id = section_id(at)};
}

doc::Document document_of(const Comparison& comparison) {
  const auto& arrays = comparison.arrays;
  doc::Document document{
      .command = "shardwise compare",
      .title = fmt::format("{}: {} against {}", comparison.passed ? "PASS" : "FAIL",
                           doc::shortened(comparison.actual_label),
                           doc::shortened(comparison.expected_label)),
      .passed = comparison.passed,
      .headline = doc::verdict(comparison.passed, verdict_of(comparison)),
      .sections = {sides_section(comparison), not_compared_section(comparison.not_compared)}};
  if (arrays.size() == 1) {
    document.summary.emplace_back(doc::Paragraph{remedy_text(arrays[0])});
    document.sections.push_back(array_section(comparison, 0));
    return document;
  }

  const Positions differing = arrays_where(comparison, [](const ArrayComparison& array) {
    return array.mismatches > 0 || !array.histogram.empty();
  });
  Positions detailed = most_notable(comparison, differing, most_detailed.page);
  if (const auto first = std::ranges::find(arrays, false, &ArrayComparison::passed);
      first != arrays.end()) {
    const auto at = static_cast<std::size_t>(first - arrays.begin());
    document.summary.emplace_back(doc::Paragraph{
        doc::page_only("The first to fail is " + array_name(comparison, at, detailed) +
                       fmt::format(" (#{}): {}.", at, outcome_text(*first)))});
  }
  document.sections.push_back(overview_section(comparison, detailed));
  if (detailed.empty()) return document;

  const std::string selection = detailed.size() == differing.size()
                                    ? "Each array that differs, with the failures first."
                                    : fmt::format(
                                          "These are {} of the {} arrays that differ: the first "
                                          "failures, then the largest errors.",
                                          detailed.size(), grouped(differing.size()));
  document.sections.push_back(
      {.heading = "Differences", .blocks = {doc::Note{selection}}, .page_only = true});
  std::ranges::stable_sort(detailed, {}, [&](std::size_t at) { return arrays[at].passed; });
  for (std::size_t i = 0; i < detailed.size(); ++i) {
    doc::Section& section = document.sections.emplace_back(array_section(comparison, detailed[i]));
    section.page_only = arrays[detailed[i]].passed || i >= most_detailed.terminal;
  }
  return document;
}

}  // namespace

std::string format_value(const Difference::Value& value, const DType& dtype) {
  if (const auto* real = std::get_if<double>(&value)) return real_text(*real, dtype);
  if (const auto* number = std::get_if<std::complex<double>>(&value)) {
    return real_text(number->real(), dtype) + real_text(number->imag(), dtype, true) + "j";
  }
  if (const auto* bytes = std::get_if<std::string>(&value)) return "0x" + *bytes;
  if (const auto* whole = std::get_if<std::uint64_t>(&value)) return std::to_string(*whole);
  const std::int64_t whole = std::get<std::int64_t>(value);
  if (dtype.scalar() == Scalar::boolean) return whole != 0 ? "True" : "False";
  return std::to_string(whole);
}

std::string verdict_of(const Comparison& comparison) {
  const auto& arrays = comparison.arrays;
  const std::string names = names_on_one_side(comparison);
  if (arrays.empty()) return fmt::format("no array is on both sides{}.", names);
  const bool rows_left_out = std::ranges::any_of(arrays, [](const ArrayComparison& array) {
    return array.actual.rows_left_out + array.expected.rows_left_out > 0;
  });
  const std::string rest = names + (rows_left_out ? "; some rows were left out." : ".");
  if (arrays.size() == 1) return outcome_text(arrays.front()) + rest;
  if (std::ranges::none_of(arrays, &ArrayComparison::elements) &&
      std::ranges::all_of(arrays,
                          [](const auto& one) { return one.actual.spec == one.expected.spec; })) {
    return "there is no element to compare" + rest;
  }
  const auto failed = std::ranges::count(arrays, false, &ArrayComparison::passed);
  if (failed == 0) return fmt::format("{} arrays match{}", arrays.size(), rest);
  return fmt::format("{} of {} arrays {} not match, the first being {}{}", failed, arrays.size(),
                     failed == 1 ? "does" : "do",
                     excerpt(std::ranges::find(arrays, false, &ArrayComparison::passed)->name),
                     rest);
}

std::string to_text(const Comparison& comparison) { return render_text(document_of(comparison)); }

std::string to_html(const Comparison& comparison) { return render_html(document_of(comparison)); }

}  // namespace shardwise
