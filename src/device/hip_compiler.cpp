#include "device/hip_compiler.hpp"

#include "core/fail.hpp"
#include "device/driver.hpp"
#include "device/gpu_libraries.hpp"

namespace shardwise::device::hip {
namespace {

std::vector<std::string> rocm_roots() { return gpu::toolkit_roots({"ROCM_PATH"}, "/opt/rocm"); }

gpu::CompilerCalls bind_compiler(const os::Library& library) {
  gpu::CompilerCalls calls;
  SHARDWISE_GPU_COMPILER_CALLS(SHARDWISE_BIND_HIP)
  return calls;
}

os::Library open_separate_compiler(const os::Library& runtime, int major) {
  const std::vector<std::string> names{fmt::format("libhiprtc.so.{}", major), "libhiprtc.so"};
  std::vector<std::string> first;
  gpu::Calls calls;
  runtime.bind(calls.initialize, "hipInit");
  if (const std::string folder = gpu::folder_of(reinterpret_cast<const void*>(calls.initialize));
      !folder.empty()) {
    for (const std::string& name : names) first.push_back(folder + "/" + name);
  }
  for (std::string& path : gpu::loaded_copies("libhiprtc")) first.push_back(std::move(path));
  return gpu::open_first(
      gpu::candidates(first, names, rocm_roots()), "libhiprtc",
      "Kernels need ROCm's hipRTC. Install it, and set ROCM_PATH or LD_LIBRARY_PATH.");
}

}  // namespace

os::Library open_library() {
  try {
    return gpu::open_first(
        gpu::candidates(
            gpu::loaded_copies("libamdhip64"),
            {"libamdhip64.so.7", "libamdhip64.so.6", "libamdhip64.so.5", "libamdhip64.so"},
            rocm_roots()),
        "libamdhip64", "Install ROCm 5 or later, and set ROCM_PATH if it is not in /opt/rocm.");
  } catch (const Error& error) {
    fail_unavailable(Backend::rocm, fmt::format("no library: {}", error.what()));
  }
}

gpu::CompilerCalls find_compiler(const os::Library& runtime, int major) {
  try {
    // Until ROCm 6, the runtime holds the compiler too.
    return bind_compiler(major < 6 ? runtime : open_separate_compiler(runtime, major));
  } catch (const Error& error) {
    fail_unavailable(Backend::rocm, fmt::format("no library: {}", error.what()));
  }
}

std::vector<std::string> compiler_options(const std::string& architecture) {
  return {"--gpu-architecture=" + architecture, "-ffp-contract=off"};
}

}  // namespace shardwise::device::hip
