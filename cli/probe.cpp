#include <fmt/core.h>

#include "common.hpp"

namespace shardwise::cli {
namespace {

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

Command probe_command() {
  return {"probe",
          "Prove that a back end runs, and on which device",
          {"shardwise probe --backend cuda:1"},
          {},
          run_probe,
          true};
}

}  // namespace shardwise::cli
