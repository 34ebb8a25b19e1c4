#include "device/device_json.hpp"
#include "shardwise/parity.hpp"

namespace shardwise {
namespace {

Json key_json(const RowKey& key) {
  return key.is_number ? Json(Json::Integer{key.text}) : Json(key.text);
}

Json keys_json(const std::vector<RowKey>& keys) {
  Json::List list;
  list.reserve(keys.size());
  for (const RowKey& key : keys) list.push_back(key_json(key));
  return list;
}

Json run_json(const ParityReport::Run& run) {
  return Json::Object{
      {"file", run.file}, {"rows", run.rows}, {"backend", run.backend}, {"device", run.device}};
}

Json limits_json(const ParityOptions& options) {
  return Json::Object{{"max_dp", options.max_dp},
                      {"max_h_sel", options.max_h_sel},
                      {"near_tie", options.near_tie},
                      {"partial", options.partial},
                      {"require_backend", options.require_backend}};
}

}  // namespace

std::string to_json(const ParityReport& report) {
  Json::List worst;
  for (const ParityReport::Row& row : report.worst) {
    worst.emplace_back(Json::Object{{"key", key_json(row.key)},
                                    {"max_abs_dp_vs_cpu", row.max_abs_dp},
                                    {"h_sel_max_abs_vs_cpu", row.h_sel_max_abs}});
  }
  Json::Object object{{"pass", report.passed},
                      {"failures", report.failures},
                      {"warnings", report.warnings},
                      {"actual", run_json(report.actual)},
                      {"expected", run_json(report.expected)},
                      {"limits", limits_json(report.options)},
                      {"available", !report.unavailable},
                      {"reason", report.unavailable},
                      {"questions", report.questions},
                      {"options", report.probabilities},
                      {"argmax_agree", report.argmax_agree},
                      {"max_abs_dp", report.max_abs_dp},
                      {"max_total_dp", report.max_total_dp},
                      {"mean_abs_dp_all_options", report.mean_abs_dp},
                      {"p95_abs_dp_all_options", report.p95_abs_dp},
                      {"h_sel_max_abs", report.h_sel_max_abs},
                      {"h_sel_questions", report.h_sel_questions},
                      {"nonfinite_gpu_questions_excluded", report.nonfinite_in_actual.size()},
                      {"top10_by_dp", std::move(worst)}};
  // These may be long, and a list of initialisers would copy them.
  object.emplace_back("flips", keys_json(report.flips));
  object.emplace_back("near_tie_flips", keys_json(report.near_tie_flips));
  object.emplace_back("missing_in_cpu", keys_json(report.only_in_actual));
  object.emplace_back("missing_in_gpu", keys_json(report.only_in_expected));
  object.emplace_back("nonfinite_in_gpu", keys_json(report.nonfinite_in_actual));
  object.emplace_back("nonfinite_in_cpu", keys_json(report.nonfinite_in_expected));
  object.emplace_back("bad_hidden_states", keys_json(report.bad_hidden_states));
  object.emplace_back("hidden_states_over_limit", keys_json(report.hidden_states_over_limit));
  return Json(host_json(std::move(object))).dump();
}

}  // namespace shardwise
