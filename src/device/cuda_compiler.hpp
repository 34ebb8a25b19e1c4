#pragma once

#include <string>
#include <vector>

#include "device/cuda_api.hpp"
#include "device/gpu_compiler.hpp"

namespace shardwise::device::cuda {

/// An NVRTC, and how to make it compile for one device.
struct Compiler {
  /// `get_code` gives a cubin or PTX, whichever `options` ask for.
  CompilerCalls calls;
  std::vector<std::string> options;
};

/// `architecture` is 90 for sm_90, and `driver_version` 12040 for CUDA 12.4. Throws through
/// `fail_unavailable` if no NVRTC will do.
Compiler find_compiler(int architecture, int driver_version);

}  // namespace shardwise::device::cuda
