#include "device/hip_compiler.hpp"

#include <optional>

#include "base/fail.hpp"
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

std::optional<gpu::CompilerCalls> try_to_bind(const os::Library& library) {
  try {
    return bind_compiler(library);
  } catch (const Error&) {
    return std::nullopt;
  }
}

/// One beside the runtime comes first, since it is of the same release.
os::Library open_separate_compiler(const os::Library& runtime) {
  const std::vector<std::string> names{"libhiprtc.so.7", "libhiprtc.so.6", "libhiprtc.so.5",
                                       "libhiprtc.so"};
  gpu::Calls calls;
  runtime.bind(calls.initialize, "hipInit");
  const std::string folder = gpu::folder_of(reinterpret_cast<const void*>(calls.initialize));
  std::vector<std::string> first;
  if (!folder.empty()) {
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

gpu::CompilerCalls find_compiler(const os::Library& runtime) {
  // Until ROCm 6, the runtime holds the compiler too.
  if (const auto calls = try_to_bind(runtime)) return *calls;
  try {
    return bind_compiler(open_separate_compiler(runtime));
  } catch (const Error& error) {
    fail_unavailable(Backend::rocm, fmt::format("no library: {}", error.what()));
  }
}

std::vector<std::string> compiler_options(const std::string& architecture) {
  return {"--gpu-architecture=" + architecture, "-ffp-contract=off"};
}

}  // namespace shardwise::device::hip
