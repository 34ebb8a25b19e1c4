// A run's rows. Where the file is one strict JSON value, nlohmann-json is the oracle.

#include <algorithm>
#include <cmath>

#include "base/json.hpp"
#include "harness.hpp"
#include "tools/parity/parity_runs.hpp"

namespace shardwise::fuzz {
namespace {

double number_of(const Json& json) {
  const auto* integer = json.get_if<Json::Integer>();
  return integer != nullptr ? std::strtod(integer->digits.c_str(), nullptr)
                            : *json.get_if<double>();
}

void check_against(const Json& json, const RunRows& run) {
  const bool is_list = json.get_if<Json::List>() != nullptr;
  if (!is_list && json.find("probs") != nullptr) return;  // Perhaps one row of JSON Lines.
  const Json::List& rows = (is_list ? json : json.at("rows")).as_list();
  require(rows.size() == run.size());
  for (std::size_t i = 0; i < rows.size(); ++i) {
    if (const auto* key = rows[i].at("key").get_if<std::string>()) require(run[i].key.text == *key);
    if (run[i].probs.empty()) continue;
    require(std::ranges::equal(run[i].probs, rows[i].at("probs").as_list(), {}, {}, number_of));
  }
}

}  // namespace

void check(std::string_view input) {
  auto rows = unless_refused([&] { return read_run_rows(std::string(input)); });
  if (!rows) return;
  for (std::size_t i = 0; i < rows->size(); ++i) {
    require(rows->find((*rows)[i].key) == i);
    require(std::ranges::all_of((*rows)[i].probs, [](double p) { return std::isfinite(p); }));
  }
  if (const auto json = unless_refused([&] { return Json::parse(std::string(input)); })) {
    check_against(*json, *rows);
  }

  const OpenRun run{std::string(input_name), std::move(*rows)};
  const auto report = unless_refused([&] { return compare_runs(run, run, {.execution = {1}}); });
  if (!report) return;
  require(report->max_abs_dp.value_or(0) == 0 && report->flips.empty());
  require(report->questions > 0 || !report->passed);
  require(Json::parse(to_json(*report)).find("pass") != nullptr);
}

}  // namespace shardwise::fuzz
