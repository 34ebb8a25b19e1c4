#pragma once

#include <string_view>

namespace shardwise {

inline constexpr const char* probe_entry = "twice_plus_one";
inline constexpr std::string_view probe_source = R"(
KERNEL void twice_plus_one(GLOBAL const float* x, GLOBAL float* y, unsigned count) {
  const unsigned i = GROUP * GROUP_SIZE + MEMBER;
  if (i < count) y[i] = 2.0f * x[i] + 1.0f;
}
)";

}  // namespace shardwise
