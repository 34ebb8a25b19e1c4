#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "device/gpu_api.hpp"

namespace shardwise::device::gpu {

struct Source {
  std::string_view text;  ///< In the dialect of dialect.hpp.
  std::string entry;
  std::string label;  ///< Of the device, for errors.
};

struct Compiled {
  std::string code;
  std::string log;
};

/// Runs NVRTC or hipRTC. A failure is thrown with the compiler's log.
Compiled run_compiler(const CompilerCalls& calls, const Source& source,
                      const std::vector<std::string>& options);

}  // namespace shardwise::device::gpu
