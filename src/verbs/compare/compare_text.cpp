#include <fmt/core.h>

#include <algorithm>
#include <span>

#include "base/text.hpp"
#include "report/table.hpp"
#include "verbs/compare/wording.hpp"

namespace shardwise {
namespace {

constexpr std::size_t most_detailed = 3;
constexpr std::size_t most_listed = 60;
constexpr std::size_t most_names = 10;

std::string steps_of(const ArrayComparison& array) {
  return array.max_ulp ? std::to_string(*array.max_ulp) : "-";
}

std::string cosine_text(const ArrayComparison& array) {
  return array.cosine ? fmt::format("{:.9f}", *array.cosine) : "-";
}

std::string worst_text(const ArrayComparison& array) {
  Table table{{"index", "actual", "expected", "error"}};
  for (const Difference& one : array.worst) {
    table.push_back({wording::index(one.index), wording::value(one.actual, array.actual.spec.dtype),
                     wording::value(one.expected, array.expected.spec.dtype),
                     wording::figure(one.error)});
  }
  return format_table(table, "  ");
}

std::string details_of(const ArrayComparison& array) {
  std::string text;
  if (array.mismatches > 0)
    text = fmt::format("{}  {}\n\n", worst_text(array), wording::remedy(array));
  Table facts{{"compared", wording::specs(array)}};
  if (!array.reason) facts.push_back({"tolerance", wording::tolerance(array.tolerance)});
  if (array.max_abs) {
    facts.push_back(
        {"errors",
         fmt::format("max_abs {}, mean_abs {}, max_rel {}, max_ulp {}, cosine {}",
                     wording::figure(array.max_abs), wording::figure(array.mean_abs),
                     wording::figure(array.max_rel), steps_of(array), cosine_text(array))});
  }
  for (const auto& [name, side] :
       {std::pair{"actual", &array.actual}, {"expected", &array.expected}}) {
    if (side->nan + side->inf > 0) {
      facts.push_back(
          {"not finite", fmt::format("{} has {} NaN and {} infinite", name, side->nan, side->inf)});
    }
    if (side->rows_left_out > 0) {
      facts.push_back({"left out", fmt::format("the last {} of {}",
                                               format_count(side->rows_left_out, "row"), name)});
    }
  }
  return text + format_table(facts, "  ");
}

/// In their own order, which for a model's layers shows where the errors begin.
std::string overview_of(const std::vector<ArrayComparison>& arrays) {
  Table table{{"", "array", "mismatches", "max_abs", "max_rel", "cosine", ""}};
  const bool all = arrays.size() <= most_listed;
  for (const ArrayComparison& array : arrays) {
    const std::uint64_t left_out = array.actual.rows_left_out + array.expected.rows_left_out;
    if (table.size() > most_listed || (!all && array.passed && left_out == 0)) continue;
    table.push_back(
        {array.passed ? "ok" : "FAIL", array.name,
         fmt::format("{} of {}", array.mismatches, array.elements), wording::figure(array.max_abs),
         wording::figure(array.max_rel), cosine_text(array),
         array.reason.value_or(left_out > 0 ? format_count(left_out, "row") + " left out" : "")});
  }
  if (table.size() == 1) return "";
  std::string text = "\n" + format_table(table, "  ");
  if (const std::size_t more = arrays.size() + 1 - table.size(); more > 0) {
    text += fmt::format("  and {} more, which the JSON report has\n", more);
  }
  return text;
}

std::string list_names(std::string_view side, const std::vector<std::string>& names) {
  if (names.empty()) return "";
  return fmt::format("only in {}: {}\n", side, list_excerpts(names, most_names));
}

std::string list_tolerances(const std::vector<ArrayComparison>& arrays) {
  Table table;
  for (std::string& text : wording::tolerances(arrays))
    table.push_back({"tolerance", std::move(text)});
  return table.empty() ? "" : "\n" + format_table(table, "  ");
}

std::string list_not_compared(const std::vector<LeftOut>& all) {
  std::string text;
  for (const auto& [name, reason] : std::span(all).first(std::min(all.size(), most_names))) {
    text += fmt::format("not compared: {}: {}\n", printable(name), printable(reason));
  }
  if (all.size() <= most_names) return text;
  return fmt::format("{}not compared: {} more, which the JSON report has\n", text,
                     all.size() - most_names);
}

}  // namespace

std::string to_text(const Comparison& comparison) {
  const auto& arrays = comparison.arrays;
  std::string text = fmt::format("{}: {}\n", comparison.passed ? "PASS" : "FAIL",
                                 printable(wording::verdict(comparison)));
  if (arrays.size() == 1) {
    text += "\n" + details_of(arrays.front());
  } else {
    std::size_t detailed = 0;
    for (const ArrayComparison& array : arrays) {
      if (array.passed || array.reason || detailed++ >= most_detailed) continue;
      text += fmt::format("\n{}: {}.\n{}", printable(array.name), wording::outcome(array),
                          details_of(array));
    }
    text += overview_of(arrays) + list_tolerances(arrays);
  }
  return fmt::format("{}\n{}{}{}actual    {}\nexpected  {}\n", text,
                     list_names("actual", comparison.only_in_actual),
                     list_names("expected", comparison.only_in_expected),
                     list_not_compared(comparison.not_compared), printable(comparison.actual_label),
                     printable(comparison.expected_label));
}

}  // namespace shardwise
