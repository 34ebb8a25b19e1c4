// A driver runs a cubin from any NVRTC of its own major version or an earlier one, but PTX only
// from one that is no newer than itself. So a cubin is preferred, and PTX is for a device that is
// newer than every NVRTC at hand.

#include "device/cuda_compiler.hpp"

#include <algorithm>
#include <optional>

#include "base/fail.hpp"
#include "device/driver.hpp"
#include "device/gpu_libraries.hpp"

namespace shardwise::device::cuda {
namespace {

constexpr std::string_view advice =
    "Kernels need NVRTC 11.2 or later, of no later major version than the driver. Install it with "
    "pip (nvidia-cuda-nvrtc for CUDA 13, nvidia-cuda-nvrtc-cu12 for 12), or set CUDA_HOME to a "
    "toolkit.";

struct Nvrtc {
  CompilerCalls calls;
  int major = 0;
  int minor = 0;
  /// The latest that it knows and the device can run, or 0.
  int architecture = 0;
};

std::optional<Nvrtc> try_to_open(const std::string& name, int architecture) {
  Nvrtc nvrtc;
  CompilerCalls& calls = nvrtc.calls;
  try {
    const os::Library library(name, advice);
    SHARDWISE_GPU_COMPILER_CALLS(SHARDWISE_BIND_CUDA)
    SHARDWISE_NVRTC_CALLS(SHARDWISE_BIND_CUDA)
  } catch (const Error&) {
    return std::nullopt;
  }
  int count = 0;
  if (calls.get_compiler_version(&nvrtc.major, &nvrtc.minor) != gpu::success ||
      calls.count_architectures(&count) != gpu::success) {
    return std::nullopt;
  }
  std::vector<int> known(count);
  if (calls.get_architectures(known.data()) != gpu::success) return std::nullopt;
  for (const int one : known) {
    if (one <= architecture) nvrtc.architecture = std::max(nvrtc.architecture, one);
  }
  return nvrtc;
}

/// NVRTC opens its builtins by name alone, which fails off the loader's path unless they are
/// already loaded.
void preload_builtins(const Nvrtc& nvrtc) {
  const std::string folder =
      gpu::folder_of(reinterpret_cast<const void*>(nvrtc.calls.get_compiler_version));
  if (folder.empty()) return;
  try {
    const os::Library builtins(
        fmt::format("{}/libnvrtc-builtins.so.{}.{}", folder, nvrtc.major, nvrtc.minor), "");
  } catch (const Error&) {
    return;  // They may be elsewhere. If not, the compiler's log says so.
  }
}

Compiler prepare(Nvrtc nvrtc, int architecture) {
  preload_builtins(nvrtc);
  const bool is_exact = nvrtc.architecture == architecture;
  if (!is_exact) {
    nvrtc.calls.get_code_size = nvrtc.calls.get_ptx_size;
    nvrtc.calls.get_code = nvrtc.calls.get_ptx;
  }
  return {nvrtc.calls,
          {fmt::format("--gpu-architecture={}_{}", is_exact ? "sm" : "compute", nvrtc.architecture),
           "--fmad=false"}};
}

}  // namespace

Compiler find_compiler(int architecture, int driver_version) {
  const int driver_major = driver_version / 1000;
  std::optional<Nvrtc> for_ptx;
  std::optional<std::string> objection;
  auto roots = gpu::toolkit_roots({"CUDA_HOME", "CUDA_PATH"}, "/usr/local/cuda");
  std::ranges::move(gpu::pip_roots(), std::back_inserter(roots));
  for (const std::string& name : gpu::candidates(
           gpu::loaded_copies("libnvrtc"),
           {"libnvrtc.so.13", "libnvrtc.so.12", "libnvrtc.so.11.2", "libnvrtc.so"}, roots)) {
    const auto nvrtc = try_to_open(name, architecture);
    if (!nvrtc) continue;
    if (nvrtc->major > driver_major) {
      objection = objection.value_or(
          fmt::format("old driver: it has CUDA {}, and cannot run what NVRTC {}.{} compiles.",
                      driver_major, nvrtc->major, nvrtc->minor));
    } else if (nvrtc->architecture == 0) {
      objection = objection.value_or(fmt::format(
          "no library: NVRTC {}.{} no longer compiles for sm_{}; an earlier one is needed.",
          nvrtc->major, nvrtc->minor, architecture));
    } else if (nvrtc->architecture == architecture) {
      return prepare(*nvrtc, architecture);
    } else if (!for_ptx) {
      for_ptx = nvrtc;
    }
  }
  if (for_ptx) return prepare(*for_ptx, architecture);
  fail_unavailable(
      Backend::cuda,
      fmt::format("{}\n{}", objection.value_or("no library: libnvrtc cannot be loaded."), advice));
}

}  // namespace shardwise::device::cuda
