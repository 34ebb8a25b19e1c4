#pragma once

#include <string>
#include <vector>

#include "base/os/library.hpp"
#include "device/gpu_compiler.hpp"

namespace shardwise::device::hip {

/// libamdhip64. A copy that is already loaded comes first, since two would not know each other's
/// memory.
os::Library open_library();

/// The hipRTC that goes with `runtime`. Throws through `fail_unavailable`.
gpu::CompilerCalls find_compiler(const os::Library& runtime);

/// `architecture` is such as "gfx90a:sramecc+:xnack-".
std::vector<std::string> compiler_options(const std::string& architecture);

}  // namespace shardwise::device::hip
