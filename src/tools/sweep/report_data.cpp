#include "base/text.hpp"
#include "device/device_json.hpp"
#include "tools/sweep/report_parts.hpp"

// A sweep's results as JSON and as CSV.

namespace shardwise::sweep {
namespace {

std::string_view role(const Report& report, std::size_t who) {
  if (who == control) return "control";
  if (who == report.conclusion.winner) return "winner";
  return report.conclusion.cases[who].confirmation ? "finalist" : "candidate";
}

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
  object.emplace_back("phase", finding.phase());
  for (const auto& [key, estimate] :
       {std::pair{"screening", finding.screening}, {"confirmation", finding.confirmation}}) {
    object.emplace_back(key, estimate ? Json(estimate_json(estimate)) : Json());
  }
}

Json::List cases_json(const Report& report) {
  const auto all_figures = other_figures(report);
  Json::List cases;
  for (std::size_t who = 0; who < report.cases.size(); ++who) {
    const CaseReport& one = report.cases[who];
    Json::Object object{{"name", report.cohort.cases[who].name},
                        {"status", status_name(one.status)},
                        {"role", role(report, who)},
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

/// A spreadsheet runs text that begins like a formula, even in quotes. An apostrophe stops that.
std::string text_field(std::string_view text) {
  const std::size_t start = text.find_first_not_of(" \n");
  const bool is_formula = start != std::string_view::npos &&
                          std::string_view("=+-@\t\r").find(text[start]) != std::string_view::npos;
  std::string field = is_formula ? "\"'" : "\"";
  // As in the JSON, a stray byte of a program's message becomes U+FFFD, so that readers go on.
  const Json valid = Json::parse(Json(text).dump());
  for (const char c : valid.as_string()) field.append(c == '"' ? 2 : 1, c);
  return field + '"';
}

std::string field(const Json& value) {
  if (const auto* text = value.get_if<std::string>()) return text_field(*text);
  const std::string dumped = value.dump();
  if (value.get_if<Json::List>() != nullptr || value.get_if<Json::Object>() != nullptr) {
    return text_field(dumped);
  }
  return dumped == "null" ? "" : dumped;
}

Json::Object columns_of(const Report& report, std::size_t who,
                        const std::vector<Figures>& all_figures) {
  const CaseReport& one = report.cases[who];
  const Finding& finding = report.conclusion.cases[who];
  const Estimate estimate = finding.estimate().value_or(Estimate());
  const auto if_estimated = [&](const Json& value) { return finding.estimate() ? value : Json(); };
  Json::Object columns{{"name", report.cohort.cases[who].name},
                       {"status", status_name(one.status)},
                       {"verdict", if_estimated(verdict_name(estimate.verdict))},
                       {"role", role(report, who)},
                       {"metric", report.cohort.metric},
                       {"value", finding.value},
                       {"ratio", if_estimated(estimate.median)},
                       {"low", estimate.low},
                       {"high", estimate.high},
                       {"p_value", if_estimated(estimate.p_value)},
                       {"rounds", if_estimated(estimate.rounds)},
                       {"phase", finding.phase()},
                       {"checked", one.is_checked},
                       {"accepted", one.is_accepted},
                       {"detail", one.detail}};
  for (const Figures& figures : all_figures) {
    for (const std::string& key : figures.keys) {
      const Json* value = figures.cases[who].find(key);
      columns.emplace_back(std::string(figures.origin) + "." + key,
                           value != nullptr ? *value : Json());
    }
    if (figures.keys.empty() || figures.notes.empty()) continue;
    // A row is often copied alone, and a model's figures must not travel without its limits.
    std::string notes;
    for (const std::string& note : figures.notes) notes += note + " ";
    columns.emplace_back(std::string(figures.origin) + "_notes", trim(notes));
  }
  return columns;
}

template <class Field>
std::string record(const Json::Object& columns, Field field_of) {
  std::string text;
  for (const auto& column : columns) text += field_of(column) + ",";
  text.pop_back();
  return text + "\r\n";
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
  Json::Object noise{{"differs", twin_differs(report)}};
  add_finding(noise, conclusion.twin);

  Json::Object object{{"workload", cohort.workload},
                      {"pass", report.passed},
                      {"summary", headline(report)},
                      {"winner", name(conclusion.winner)},
                      {"tied_with_winner", std::move(tied)},
                      {"lowest_mean", name(conclusion.lowest_mean)},
                      {"checked", is_checked(report)},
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

std::string to_csv(const Report& report) {
  std::vector<Figures> figures = other_figures(report);
  figures.insert(figures.begin(), parameters(report));
  std::string text = record(columns_of(report, control, figures),
                            [](const auto& column) { return text_field(column.first); });
  for (std::size_t who = 0; who < report.cases.size(); ++who) {
    text += record(columns_of(report, who, figures),
                   [](const auto& column) { return field(column.second); });
  }
  return text;
}

}  // namespace shardwise::sweep
