#pragma once

#include "base/json.hpp"
#include "shardwise/device.hpp"

namespace shardwise {

/// The keys with which a report says what was asked to do the work and what did, and then `more`.
inline Json::Object device_json(const Device& device, const Owner& owner, Json::Object more) {
  more.insert(more.begin(), {{"backend", backend_name(device.backend())},
                             {"actual_device", backend_name(owner.backend)},
                             {"device_name", owner.name}});
  return more;
}

/// The same for work that only the host does.
inline Json::Object host_json(Json::Object more) {
  const Device cpu;
  return device_json(cpu, {Backend::cpu, 0, cpu.name()}, std::move(more));
}

}  // namespace shardwise
