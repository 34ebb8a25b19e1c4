// A run's rows. Where the file is one strict JSON value, nlohmann-json's parser is the oracle, for
// the rows and for `Json::parse`.

#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>

#include "base/json.hpp"
#include "base/text.hpp"
#include "harness.hpp"
#include "tools/parity/parity_runs.hpp"

namespace shardwise::fuzz {
namespace {

void check_against(const nlohmann::json& json, const RunRows& run) {
  if (!json.is_array() && json.contains("probs")) return;  // Perhaps one row of JSON Lines.
  const nlohmann::json& rows = json.is_array() ? json : json.at("rows");
  require(rows.size() == run.size());
  for (std::size_t i = 0; i < rows.size(); ++i) {
    const nlohmann::json& key = rows[i].at("key");
    if (key.is_string()) require(run[i].key.text == key.get<std::string>());
    if (run[i].probs.empty()) continue;
    require(std::ranges::equal(run[i].probs, rows[i].at("probs").get<std::vector<double>>()));
  }
}

}  // namespace

void check(std::string_view input) {
  const std::string text =
      unless_refused([&] { return decode_text(std::string(input)); }).value_or("");
  const auto oracle = nlohmann::json::parse(text, nullptr, false);
  if (const auto json = unless_refused([&] { return Json::parse(std::string(input)); })) {
    require(nlohmann::json::parse(json->dump()) == oracle);
  }

  auto rows = unless_refused([&] { return read_run_rows(std::string(input)); });
  if (!rows) return;
  for (std::size_t i = 0; i < rows->size(); ++i) {
    require(rows->find((*rows)[i].key) == i);
    require(std::ranges::all_of((*rows)[i].probs, [](double p) { return std::isfinite(p); }));
  }
  if (!oracle.is_discarded()) check_against(oracle, *rows);

  const OpenRun run{std::string(input_name), std::move(*rows)};
  const auto report = unless_refused([&] { return compare_runs(run, run, {.execution = {1}}); });
  if (!report) return;
  require(report->max_abs_dp.value_or(0) == 0 && report->flips.empty());
  require(report->questions > 0 || !report->passed);
  require(Json::parse(to_json(*report)).find("pass") != nullptr);
}

}  // namespace shardwise::fuzz
