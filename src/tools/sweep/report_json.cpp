#include "device/device_json.hpp"
#include "tools/sweep/manifest.hpp"
#include "tools/sweep/report_figures.hpp"
#include "tools/sweep/report_wording.hpp"

namespace shardwise::sweep {
namespace {

/// With the same keys, all null, if there is no estimate.
Json::Object estimate_json(const std::optional<Estimate>& estimate) {
  const Estimate held = estimate.value_or(Estimate());
  Json::Object object{{"verdict", verdict_name(held.verdict)},
                      {"ratio", held.median},
                      {"interval", held.low ? Json(Json::List{held.low, held.high}) : Json()},
                      {"p_value", held.p_value},
                      {"rounds", held.rounds}};
  if (!estimate) {
    for (auto& [key, value] : object) value = Json();
  }
  return object;
}

void add_finding(Json::Object& object, const Finding& finding) {
  object.emplace_back("value", finding.value);
  for (auto& entry : estimate_json(finding.estimate())) object.push_back(std::move(entry));
  object.emplace_back("phase", wording::phase(finding));
  for (const auto& [key, estimate] :
       {std::pair{"screening", finding.screening}, {"confirmation", finding.confirmation}}) {
    object.emplace_back(key, estimate ? Json(estimate_json(estimate)) : Json());
  }
}

Json::List cases_json(const Report& report) {
  const auto all_figures = wording::figures(report);
  Json::List cases;
  for (std::size_t who = 0; who < report.cases.size(); ++who) {
    const CaseReport& one = report.cases[who];
    Json::Object object{{"name", report.cohort.cases[who].name},
                        {"status", status_name(one.status)},
                        {"role", wording::role(report, who)},
                        {"detail", one.detail.empty() ? Json() : Json(one.detail)},
                        {"accepted", one.is_accepted},
                        {"checked", one.is_checked},
                        {"folder", one.folder},
                        {"params", report.cohort.cases[who].params}};
    add_finding(object, report.conclusion.cases[who]);
    for (const auto& figures : all_figures) object.emplace_back(figures.origin, figures.cases[who]);
    cases.emplace_back(std::move(object));
  }
  return cases;
}

}  // namespace

std::string to_json(const Report& report) {
  const Cohort& cohort = report.cohort;
  const Conclusion& conclusion = report.conclusion;
  const auto name = [&](std::optional<std::size_t> who) {
    return who ? Json(cohort.cases[*who].name) : Json();
  };
  Json::List tied;
  for (const std::size_t who : conclusion.tied_with_winner) tied.push_back(name(who));
  Json::Object noise{{"differs", wording::twin_differs(report)}};
  add_finding(noise, conclusion.twin);

  Json::Object object{{"workload", cohort.workload},
                      {"pass", report.passed},
                      {"summary", wording::headline(report)},
                      {"winner", name(conclusion.winner)},
                      {"tied_with_winner", std::move(tied)},
                      {"lowest_mean", name(conclusion.lowest_mean)},
                      {"checked", wording::is_checked(report)},
                      {"device", cohort.device},
                      {"metric", cohort.metric},
                      {"protocol", protocol_json(cohort.protocol)},
                      {"samples", report.samples},
                      {"output", report.output},
                      {"twin", conclusion.twin.value ? Json(std::move(noise)) : Json()},
                      {"cases", cases_json(report)},
                      {"model_limits", cohort.model_limits},
                      {"published_source",
                       cohort.published_source.empty() ? Json() : Json(cohort.published_source)}};
  object.insert(object.end(), report.files.begin(), report.files.end());
  return Json(host_json(std::move(object))).dump();
}

}  // namespace shardwise::sweep
