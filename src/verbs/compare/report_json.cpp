#include <complex>
#include <string>
#include <variant>

#include "base/json.hpp"
#include "device/device_json.hpp"
#include "shardwise/compare.hpp"
#include "verbs/compare/report.hpp"

namespace shardwise {
namespace {

Json value_json(const Difference::Value& value) {
  return std::visit(
      []<class T>(const T& held) -> Json {
        if constexpr (std::is_same_v<T, std::complex<double>>) {
          return Json::List{held.real(), held.imag()};
        } else {
          return held;
        }
      },
      value);
}

Json array_json(const ArrayComparison& array) {
  Json::List histogram;
  for (const auto [exponent, count] : array.histogram) {
    histogram.emplace_back(Json::Object{{"exponent", exponent}, {"count", count}});
  }
  Json::List worst;
  for (const Difference& one : array.worst) {
    // JSON has only null for NaN and the infinities, so the values come as text too.
    worst.emplace_back(
        Json::Object{{"index", one.index},
                     {"actual", value_json(one.actual)},
                     {"expected", value_json(one.expected)},
                     {"error", one.error},
                     {"actual_text", format_value(one.actual, array.actual.spec.dtype)},
                     {"expected_text", format_value(one.expected, array.expected.spec.dtype)}});
  }
  Json::Object json{{"name", array.name},
                    {"pass", array.passed},
                    {"reason", array.reason},
                    {"elements", array.elements},
                    {"mismatches", array.mismatches},
                    {"nonfinite_mismatches", array.nonfinite_mismatches},
                    {"max_abs", array.max_abs},
                    {"mean_abs", array.mean_abs},
                    {"rms_error", array.rms_error},
                    {"relative_rms", array.relative_rms},
                    {"noise_ratio", array.noise_ratio},
                    {"max_rel", array.max_rel},
                    {"max_ulp", array.max_ulp},
                    {"cosine", array.cosine},
                    {"min_atol", array.min_atol},
                    {"rtol", array.tolerance.rtol},
                    {"atol", array.tolerance.atol},
                    {"ulps", array.tolerance.ulps},
                    {"exact", array.tolerance.exact},
                    {"equal_nan", array.tolerance.equal_nan},
                    {"outliers", array.tolerance.outliers},
                    {"outlier_fraction", array.tolerance.outlier_fraction}};
  const auto add_side = [&](const std::string& name, const ArrayComparison::Side& side) {
    json.emplace_back(name + "_shape", side.spec.shape);
    json.emplace_back(name + "_dtype", side.spec.dtype.name());
    json.emplace_back(name + "_nan", side.nan);
    json.emplace_back(name + "_inf", side.inf);
    json.emplace_back(name + "_rows_left_out", side.rows_left_out);
  };
  add_side("actual", array.actual);
  add_side("expected", array.expected);
  json.emplace_back("equal", array.equal);
  json.emplace_back("histogram", std::move(histogram));
  json.emplace_back("worst", std::move(worst));
  return json;
}

}  // namespace

std::string to_json(const Comparison& comparison) {
  Json::List not_compared;
  for (const auto& [name, reason] : comparison.not_compared) {
    not_compared.emplace_back(Json::Object{{"name", name}, {"reason", reason}});
  }
  std::string text = Json(host_json({{"pass", comparison.passed},
                                     {"verdict", verdict_of(comparison)},
                                     {"first_failure", comparison.first_failure},
                                     {"hints", comparison.hints},
                                     {"partial", comparison.partial},
                                     {"only_in_actual", comparison.only_in_actual},
                                     {"only_in_expected", comparison.only_in_expected},
                                     {"not_compared", std::move(not_compared)}}))
                         .dump();
  // One array at a time: a tree of them all would take ten times the memory of its text.
  text.pop_back();
  text += R"(, "arrays": [)";
  for (const ArrayComparison& array : comparison.arrays) {
    if (&array != comparison.arrays.data()) text += ", ";
    text += array_json(array).dump();
  }
  return text += "]}";
}

}  // namespace shardwise
