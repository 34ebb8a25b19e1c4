#include "base/text.hpp"
#include "tools/sweep/report_figures.hpp"
#include "tools/sweep/report_wording.hpp"

namespace shardwise::sweep {
namespace {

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
                        const std::vector<wording::Figures>& all_figures) {
  const CaseReport& one = report.cases[who];
  const Finding& finding = report.conclusion.cases[who];
  const Estimate estimate = finding.estimate().value_or(Estimate());
  const auto if_estimated = [&](const Json& value) { return finding.estimate() ? value : Json(); };
  Json::Object columns{{"name", report.cohort.cases[who].name},
                       {"status", status_name(one.status)},
                       {"verdict", if_estimated(verdict_name(estimate.verdict))},
                       {"role", wording::role(report, who)},
                       {"metric", report.cohort.metric},
                       {"value", finding.value},
                       {"ratio", if_estimated(estimate.median)},
                       {"low", estimate.low},
                       {"high", estimate.high},
                       {"p_value", if_estimated(estimate.p_value)},
                       {"rounds", if_estimated(estimate.rounds)},
                       {"phase", wording::phase(finding)},
                       {"checked", one.is_checked},
                       {"accepted", one.is_accepted},
                       {"detail", one.detail}};
  for (const wording::Figures& figures : all_figures) {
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

std::string to_csv(const Report& report) {
  std::vector<wording::Figures> figures = wording::figures(report);
  figures.insert(figures.begin(), wording::parameters(report));
  std::string text = record(columns_of(report, control, figures),
                            [](const auto& column) { return text_field(column.first); });
  for (std::size_t who = 0; who < report.cases.size(); ++who) {
    text += record(columns_of(report, who, figures),
                   [](const auto& column) { return field(column.second); });
  }
  return text;
}

}  // namespace shardwise::sweep
