#include "tools/sweep/report_figures.hpp"

#include <algorithm>

#include "base/text.hpp"
#include "report/page.hpp"
#include "tools/sweep/report_wording.hpp"

namespace shardwise::sweep::wording {
namespace {

std::string cell(const Json* value) {
  if (value == nullptr || value->get_if<std::monostate>() != nullptr) return "-";
  if (const auto* text = value->get_if<std::string>()) return page::shortened(*text);
  if (const auto* real = value->get_if<double>()) return number(*real);
  const std::string text = value->dump();
  const std::string sign = text.starts_with('-') ? "-" : "";
  const auto count = parse_unsigned(text.substr(sign.size()));
  return count ? sign + page::grouped(*count) : page::shortened(text);
}

template <class ObjectOf>
Figures gather(const Report& report, Figures figures, ObjectOf object_of) {
  for (std::size_t who = 0; who < report.cases.size(); ++who) {
    for (const auto& [key, value] : figures.cases.emplace_back(object_of(who)).as_object()) {
      if (std::ranges::count(figures.keys, key) == 0) figures.keys.push_back(key);
    }
  }
  return figures;
}

}  // namespace

std::vector<Figures> figures(const Report& report) {
  const Cohort& cohort = report.cohort;
  std::vector<std::string> source;
  if (!cohort.published_source.empty()) source.push_back(cohort.published_source);
  return {gather(report, {"measured", "Measured here, in each case's last sample", {}},
                 [&](std::size_t who) {
                   const auto& counters = report.cases[who].counters;
                   Json::Object object;
                   for (const std::string& key : cohort.counters) {
                     if (counters.contains(key)) object.emplace_back(key, counters.at(key));
                   }
                   for (const auto& [key, value] : counters) {
                     if (std::ranges::count(cohort.counters, key) == 0) {
                       object.emplace_back(key, value);
                     }
                   }
                   return object;
                 }),
          gather(report, {"modelled", "Modelled, not measured", cohort.model_limits},
                 [&](std::size_t who) { return cohort.cases[who].modelled; }),
          gather(report, {"published", "Published by others, not measured here", source},
                 [&](std::size_t who) { return cohort.cases[who].published; })};
}

Figures parameters(const Report& report) {
  return gather(report, {"params", "Parameters", {}},
                [&](std::size_t who) { return report.cohort.cases[who].params; });
}

Table tabulate(const Report& report, const Figures& figures) {
  Table table{{"Case"}};
  table[0].insert(table[0].end(), figures.keys.begin(), figures.keys.end());
  for (std::size_t who = 0; who < figures.cases.size(); ++who) {
    if (figures.cases[who].as_object().empty()) continue;
    auto& row = table.emplace_back(1, name_of(report, who));
    for (const std::string& key : figures.keys) row.push_back(cell(figures.cases[who].find(key)));
  }
  return table;
}

}  // namespace shardwise::sweep::wording
