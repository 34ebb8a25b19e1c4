#include "verbs/compare/wording.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <tuple>

#include "base/scalars.hpp"
#include "base/text.hpp"

namespace shardwise::wording {
namespace {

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

}  // namespace

std::string figure(std::optional<double> value) {
  return value ? fmt::format("{:.3g}", *value) : "-";
}

std::string at_least(double value) {
  for (double raised = value;; raised = std::nextafter(raised * 1.0005, HUGE_VAL)) {
    std::string text = fmt::format("{:.3g}", raised);
    const auto read_back = parse_real(text);
    if (!read_back) return fmt::format("{}", value);
    if (*read_back >= value) return text;
  }
}

std::string value(const Difference::Value& value, const DType& dtype) {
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

std::string index(const Shape& index) { return fmt::format("[{}]", fmt::join(index, ", ")); }

std::string specs(const ArrayComparison& array) {
  const ArraySpec& a = array.actual.spec;
  const ArraySpec& e = array.expected.spec;
  std::string first = fmt::format("{} {}", format_shape(a.shape), a.dtype.name());
  if (a == e) return first;
  return fmt::format("{} against {}{}", first,
                     a.shape == e.shape ? "" : format_shape(e.shape) + " ", e.dtype.name());
}

std::string tolerance(const Tolerance& tolerance) {
  return tolerance_with(tolerance, fmt::format("{}", tolerance.atol.value_or(0)));
}

std::vector<std::string> tolerances(const std::vector<ArrayComparison>& arrays) {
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

std::string outcome(const ArrayComparison& array) {
  if (array.reason) return *array.reason;
  const std::string elements = format_count(array.elements, "element");
  if (array.mismatches == 0) return elements + (array.elements == 1 ? " matches" : " match");
  const double share = static_cast<double>(array.mismatches) / static_cast<double>(array.elements);
  return fmt::format("{} of {} ({:.3g}%) {} not match{}", array.mismatches, elements, 100 * share,
                     array.mismatches == 1 ? "does" : "do",
                     array.passed ? ", which is allowed" : "");
}

std::string remedy(const ArrayComparison& array) {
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
  std::string text = fmt::format("Would pass with rtol={}, atol={}",
                                 array.tolerance.rtol.value_or(0), at_least(*array.min_atol));
  // A count of steps in the millions is no tolerance that anyone means.
  if (array.max_ulp && *array.max_ulp <= 1024)
    text += fmt::format(", or with ulps={}", *array.max_ulp);
  if (!array.is_atol_scaled) return text + ".";
  return fmt::format(
      "{}. The default atol follows the expected values, whose root mean square is {}: give a "
      "larger "
      "one if they are mere noise.",
      text, figure(array.expected_rms));
}

std::string verdict(const Comparison& comparison) {
  const auto& arrays = comparison.arrays;
  const std::string names = names_on_one_side(comparison);
  if (arrays.empty()) return fmt::format("no array is on both sides{}.", names);
  const bool rows_left_out = std::ranges::any_of(arrays, [](const ArrayComparison& array) {
    return array.actual.rows_left_out + array.expected.rows_left_out > 0;
  });
  const std::string rest = names + (rows_left_out ? "; some rows were left out." : ".");
  if (arrays.size() == 1) return outcome(arrays.front()) + rest;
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

}  // namespace shardwise::wording
