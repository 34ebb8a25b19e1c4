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

}  // namespace

Command devices_command() {
  return {"devices",
          "List each back end's devices, or why it is unavailable",
          {"shardwise devices"},
          {},
          run_devices};
}

}  // namespace shardwise::cli
