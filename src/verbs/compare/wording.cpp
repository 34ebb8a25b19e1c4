#include "verbs/compare/wording.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <optional>
#include <tuple>

#include "base/scalars.hpp"
#include "base/text.hpp"
#include "report/document.hpp"
#include "verbs/compare/report.hpp"
#include "verbs/compare/rule.hpp"

namespace shardwise {
namespace wording {
namespace {

/// "rtol=1.3e-06, atol=1e-05"
std::string fixed_rule(const Tolerance& tolerance, std::string_view atol) {
  if (tolerance.exact) return "the same bits";
  return fmt::format("rtol={}, atol={}{}", tolerance.rtol.value_or(0), atol,
                     tolerance.ulps ? fmt::format(", ulps={}", *tolerance.ulps) : "");
}

std::string noise_rule(const Comparison& comparison) {
  return fmt::format("an RMS error of {} times the baseline's noise", comparison.noise_factor);
}

std::string allowances(const Tolerance& tolerance) {
  std::string text;
  if (tolerance.equal_nan) text += ", NaN equals NaN";
  if (tolerance.outliers > 0) text += ", " + format_count(tolerance.outliers, "outlier");
  if (tolerance.outlier_fraction > 0) {
    text += fmt::format(", {:g}% outliers", 100 * tolerance.outlier_fraction);
  }
  return text;
}

bool is_over_noise(const Comparison& comparison, const ArrayComparison& array) {
  return array.noise_ratio > comparison.noise_factor;
}

/// An `atol` near the size of the values would pass an array that has little to do with them.
bool is_sensible_atol(const ArrayComparison& array, double atol) {
  constexpr double largest_share = 0.1;
  // Values that are themselves rounding noise give no scale. Other libraries allow this much.
  constexpr double usual_atol = 1e-5;
  return atol <= std::max(largest_share * array.expected_rms.value_or(0), usual_atol);
}

/// "ulps=2", if that is a small part of a value. In bfloat16, 128 steps double one.
std::string sensible_ulps(const ArrayComparison& array, const std::optional<FloatSteps>& type) {
  if (!type || !array.max_ulp) return "";
  const std::uint64_t most = std::uint64_t{1} << std::clamp(type->digits - 4, 0, 10);
  return *array.max_ulp <= most ? fmt::format("ulps={}", *array.max_ulp) : "";
}

std::string wider_tolerance(const ArrayComparison& array, double atol,
                            const std::optional<FloatSteps>& type) {
  const std::string ulps = sensible_ulps(array, type);
  if (!is_sensible_atol(array, atol)) {
    if (!ulps.empty()) return fmt::format("Would pass with {}.", ulps);
    return fmt::format(
        "An atol that passed this would pass nonsense too: the errors reach {}, and the expected "
        "values' root mean square is {}.",
        doc::figure(array.max_abs), doc::figure(array.expected_rms));
  }
  // Both are named, since giving one sets the other to 0.
  std::string text =
      fmt::format("Would pass with rtol={}, atol={}{}.", array.tolerance.rtol.value_or(0),
                  doc::rounded_up(atol), ulps.empty() ? "" : ", or with " + ulps);
  if (!array.is_atol_scaled) return text;
  return fmt::format(
      "{} The default atol follows the expected values, whose root mean square is {}: give a "
      "larger one if they are mere noise.",
      text, doc::figure(array.expected_rms));
}

/// Whether the errors are a few steps of a narrow float, as a correct computation in it leaves.
bool may_be_rounding(const ArrayComparison& array, const std::optional<FloatSteps>& type) {
  constexpr int float16_digits = 11;
  return type && type->digits <= float16_digits && !array.tolerance.exact && array.relative_rms &&
         *array.relative_rms < std::ldexp(8.0, 1 - type->digits);
}

}  // namespace

std::vector<std::string> tolerance_groups(const Comparison& comparison) {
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
  for (const ArrayComparison& array : comparison.arrays) {
    if (array.reason) continue;
    Tolerance own = array.tolerance;
    // What a baseline sets is another for each array.
    if (array.noise) own.rtol = own.atol = std::nullopt;
    const double atol = own.atol.value_or(0);
    auto group = std::ranges::find_if(
        groups, [&](const Group& other) { return but_atol(other.tolerance) == but_atol(own); });
    if (group == groups.end()) group = groups.insert(group, {own, atol, atol, 0});
    group->least_atol = std::min(group->least_atol, atol);
    group->most_atol = std::max(group->most_atol, atol);
    ++group->arrays;
  }
  std::vector<std::string> texts;
  texts.reserve(groups.size());
  for (const auto& [shared, least, most, count] : groups) {
    const std::string atol =
        least == most ? fmt::format("{}", most) : fmt::format("{} to {}", least, most);
    const std::string rule = shared.rtol ? fixed_rule(shared, atol) : noise_rule(comparison);
    texts.push_back(
        fmt::format("{}{}, for {}", rule, allowances(shared), format_count(count, "array")));
  }
  return texts;
}

std::string tolerance_of(const Comparison& comparison, const ArrayComparison& array) {
  const Tolerance& own = array.tolerance;
  if (!array.noise) return fixed_rule(own, fmt::to_string(own.atol.value_or(0))) + allowances(own);
  return fmt::format("{}, and no element beyond rtol={}, atol={}{}", noise_rule(comparison),
                     doc::figure(own.rtol), doc::figure(own.atol), allowances(own));
}

std::string specs(const ArrayComparison& array) {
  const ArraySpec& a = array.actual.spec;
  const ArraySpec& e = array.expected.spec;
  std::string first = fmt::format("{} {}", format_shape(a.shape), a.dtype.name());
  if (a == e) return first;
  return fmt::format("{} against {}{}", first,
                     a.shape == e.shape ? "" : format_shape(e.shape) + " ", e.dtype.name());
}

std::string rows_left_out(const ArrayComparison& array) {
  const std::uint64_t count = array.actual.rows_left_out + array.expected.rows_left_out;
  if (count == 0) return "";
  return fmt::format("the last {} of {}", format_count(count, "row"),
                     array.actual.rows_left_out > 0 ? "actual" : "expected");
}

std::string noise_ratio(const Comparison& comparison, const ArrayComparison& array) {
  if (!array.noise_ratio) return "";
  const double ratio = *array.noise_ratio;
  if (std::isinf(ratio)) return "infinite";
  const std::string text = doc::figure(ratio);
  const bool looks_within = parse_real(text) <= comparison.noise_factor;
  return looks_within && is_over_noise(comparison, array) ? doc::rounded_up(ratio) : text;
}

std::string outcome(const Comparison& comparison, const ArrayComparison& array) {
  if (array.reason) return *array.reason;
  const std::string elements = format_count(array.elements, "element");
  std::string counts = elements + (array.elements == 1 ? " matches" : " match");
  if (array.mismatches > 0) {
    const double share =
        static_cast<double>(array.mismatches) / static_cast<double>(array.elements);
    counts = fmt::format("{} of {} ({:.3g}%) {} not match{}", array.mismatches, elements,
                         100 * share, array.mismatches == 1 ? "does" : "do",
                         array.passed ? ", which is allowed" : "");
  }
  if (!is_over_noise(comparison, array)) return counts;
  const std::string excess =
      array.noise == 0 ? "there are errors where the baseline has none"
                       : fmt::format("the RMS error is {} times the noise, and the limit is {}",
                                     noise_ratio(comparison, array), comparison.noise_factor);
  return array.mismatches == 0 ? excess : excess + "; " + counts;
}

std::string remedy(const Comparison& comparison, const ArrayComparison& array) {
  if (array.is_explained) return "A hint above accounts for this.";
  if (array.nonfinite_mismatches > 0) {
    const bool may_be_paired = !array.tolerance.equal_nan && array.actual.nan > 0 &&
                               array.actual.nan == array.expected.nan;
    return fmt::format("No tolerance passes: {} of the mismatches {} NaN or infinite.{}",
                       array.nonfinite_mismatches, array.nonfinite_mismatches == 1 ? "is" : "are",
                       may_be_paired ? " NaN matches NaN only with equal_nan (--equal-nan)." : "");
  }
  if (array.noise) {
    if (!array.passed && array.elements == 1)
      return "The noise of one number is a random draw, which a right value often exceeds.";
    if (array.passed || is_over_noise(comparison, array) == (array.mismatches > 0)) return "";
    return array.mismatches == 0
               ? "No one element is far off, but together the errors are too large for rounding."
               : "The RMS error is within the limit, but these errors are far beyond the "
                 "baseline's largest.";
  }
  if (array.mismatches == 0) return "";
  if (!array.min_atol) {
    if (!array.max_abs) return "No tolerance applies, since the elements are compared as bytes.";
    return *array.max_abs == 0 ? "The values are equal, and differ only in the sign of zero."
                               : "No tolerance passes: an error is too large for float64.";
  }
  const auto type = FloatSteps::of_less_precise(array.actual.spec.dtype.scalar(),
                                                array.expected.spec.dtype.scalar());
  std::string text = wider_tolerance(array, *array.min_atol, type);
  if (!array.passed && !comparison.baseline_label && may_be_rounding(array, type)) {
    text += " To tell rounding from a fault, give a baseline (--baseline).";
  }
  return text;
}

}  // namespace wording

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
                     comparison.partial || comparison.common_names ? ", left out" : "");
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
  if (arrays.size() == 1) return wording::outcome(comparison, arrays.front()) + rest;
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

}  // namespace shardwise
