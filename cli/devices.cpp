#include <fmt/core.h>

#include "base/text.hpp"
#include "common.hpp"

namespace shardwise::cli {
namespace {

Outcome run_devices(const Arguments& /*arguments*/, const Execution& /*execution*/) {
  Json::List backends;
  std::string text;
  for (const auto& [backend, found, reason] : devices()) {
    Json::List list;
    for (const auto& [index, name, memory, has_float64, is_cpu] : found) {
      list.emplace_back(Json::Object{{"index", index},
                                     {"name", name},
                                     {"memory", memory},
                                     {"float64", has_float64},
                                     {"is_cpu", is_cpu}});
      text += fmt::format("{:<10}{}, {}{}\n", fmt::format("{}:{}", backend_name(backend), index),
                          name, format_bytes(memory), has_float64 ? "" : ", no float64");
    }
    if (reason)
      text +=
          fmt::format("{:<10}{}\n", backend_name(backend), reason->substr(0, reason->find('\n')));
    backends.emplace_back(Json::Object{{"name", backend_name(backend)},
                                       {"available", !reason},
                                       {"reason", reason},
                                       {"devices", list}});
  }
  return {{{"backends", backends}}, text};
}

Outcome run_probe(const Arguments& arguments, const Execution& /*execution*/) {
  const Device device = chosen_device(arguments);
  const ProbeReport report = probe(device);
  const std::string_view parity = report.failure ? "FAIL" : "PASS";
  // The CPU's result is an integer, and a device's a sum of floats.
  const bool is_integer = device.backend() == Backend::cpu;
  Outcome outcome{
      device_json(
          device, report.owner,
          {{"parity", parity},
           {"transfer_inclusive_seconds", report.transfer_inclusive_seconds},
           {"result", is_integer ? Json(report.result) : Json(static_cast<double>(report.result))},
           {"failure", report.failure}}),
      fmt::format("backend={} actual_device={} parity={}\ntransfer_inclusive_seconds={:.6f} "
                  "result={}{}\ndevice_name={}\n",
                  backend_name(device.backend()), backend_name(report.owner.backend), parity,
                  report.transfer_inclusive_seconds, report.result, is_integer ? "" : ".0",
                  report.owner.name),
      !report.failure};
  outcome.failure = report.failure;
  return outcome;
}

}  // namespace

void add_device_commands(std::vector<Command>& commands) {
  commands.push_back({"devices",
                      "List each back end's devices, or why it is unavailable",
                      {"shardwise devices"},
                      {},
                      run_devices});
  commands.push_back({"probe",
                      "Prove that a back end runs, and on which device",
                      {"shardwise probe --backend cuda:1"},
                      {},
                      run_probe,
                      true});
}

}  // namespace shardwise::cli
