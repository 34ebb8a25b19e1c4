#pragma once

#include <cstddef>

// The calls that CUDA's driver API and HIP have in common, declared here so that the build needs
// neither toolkit. Enumerations are ints, and handles and device addresses are `void*`, which are
// passed alike. tests/cpp/gpu/ checks all of it against the vendors' own headers.

namespace shardwise::device::gpu {

static_assert(sizeof(void*) == 8, "a CUDA device address has 64 bits");

using Status = int;

inline constexpr Status success = 0;
inline constexpr Status invalid_value = 1;
inline constexpr Status out_of_memory = 2;
inline constexpr Status no_device = 100;

inline constexpr unsigned non_blocking_stream = 1;
inline constexpr unsigned portable_pinning = 1;
inline constexpr int largest_group_attribute = 0;

// X(our name, CUDA's symbol, HIP's symbol, parameters...). Each returns a Status.
#define SHARDWISE_GPU_CALLS(X)                                                                    \
  X(initialize, cuInit, hipInit, unsigned)                                                        \
  X(get_version, cuDriverGetVersion, hipRuntimeGetVersion, int*)                                  \
  X(count_devices, cuDeviceGetCount, hipGetDeviceCount, int*)                                     \
  X(get_device, cuDeviceGet, hipDeviceGet, int*, int)                                             \
  X(get_name, cuDeviceGetName, hipDeviceGetName, char*, int, int)                                 \
  X(get_total_memory, cuDeviceTotalMem_v2, hipDeviceTotalMem, std::size_t*, int)                  \
  X(get_device_attribute, cuDeviceGetAttribute, hipDeviceGetAttribute, int*, int, int)            \
  X(get_current_device, cuCtxGetDevice, hipGetDevice, int*)                                       \
  X(get_free_memory, cuMemGetInfo_v2, hipMemGetInfo, std::size_t*, std::size_t*)                  \
  X(allocate, cuMemAlloc_v2, hipMalloc, void**, std::size_t)                                      \
  X(deallocate, cuMemFree_v2, hipFree, void*)                                                     \
  X(allocate_pinned, cuMemHostAlloc, hipHostMalloc, void**, std::size_t, unsigned)                \
  X(deallocate_pinned, cuMemFreeHost, hipHostFree, void*)                                         \
  X(get_range, cuMemGetAddressRange_v2, hipMemGetAddressRange, void**, std::size_t*, void*)       \
  X(create_stream, cuStreamCreate, hipStreamCreateWithFlags, void**, unsigned)                    \
  X(destroy_stream, cuStreamDestroy_v2, hipStreamDestroy, void*)                                  \
  X(wait_for_stream, cuStreamSynchronize, hipStreamSynchronize, void*)                            \
  X(wait_for_device, cuCtxSynchronize, hipDeviceSynchronize, void)                                \
  X(upload, cuMemcpyHtoDAsync_v2, hipMemcpyHtoDAsync, void*, const void*, std::size_t, void*)     \
  X(download, cuMemcpyDtoHAsync_v2, hipMemcpyDtoHAsync, void*, void*, std::size_t, void*)         \
  X(load_module, cuModuleLoadData, hipModuleLoadData, void**, const void*)                        \
  X(unload_module, cuModuleUnload, hipModuleUnload, void*)                                        \
  X(get_function, cuModuleGetFunction, hipModuleGetFunction, void**, void*, const char*)          \
  X(get_function_attribute, cuFuncGetAttribute, hipFuncGetAttribute, int*, int, void*)            \
  X(launch, cuLaunchKernel, hipModuleLaunchKernel, void*, unsigned, unsigned, unsigned, unsigned, \
    unsigned, unsigned, unsigned, void*, void**, void**)

// The same for NVRTC and hipRTC.
#define SHARDWISE_GPU_COMPILER_CALLS(X)                                                         \
  X(create_program, nvrtcCreateProgram, hiprtcCreateProgram, void**, const char*, const char*,  \
    int, const char* const*, const char* const*)                                                \
  X(destroy_program, nvrtcDestroyProgram, hiprtcDestroyProgram, void**)                         \
  X(compile_program, nvrtcCompileProgram, hiprtcCompileProgram, void*, int, const char* const*) \
  X(get_log_size, nvrtcGetProgramLogSize, hiprtcGetProgramLogSize, void*, std::size_t*)         \
  X(get_log, nvrtcGetProgramLog, hiprtcGetProgramLog, void*, char*)                             \
  X(get_code_size, nvrtcGetCUBINSize, hiprtcGetCodeSize, void*, std::size_t*)                   \
  X(get_code, nvrtcGetCUBIN, hiprtcGetCode, void*, char*)

// These expect `library` and `calls` to be in scope.
#define SHARDWISE_BIND_CUDA(name, cuda, hip, ...) library.bind(calls.name, #cuda);
#define SHARDWISE_BIND_HIP(name, cuda, hip, ...) library.bind(calls.name, #hip);
// NOLINTNEXTLINE(bugprone-macro-parentheses): `name` is being declared
#define SHARDWISE_DECLARE_CALL(name, cuda, hip, ...) Status (*name)(__VA_ARGS__) = nullptr;

struct Calls {
  SHARDWISE_GPU_CALLS(SHARDWISE_DECLARE_CALL)
};

struct CompilerCalls {
  SHARDWISE_GPU_COMPILER_CALLS(SHARDWISE_DECLARE_CALL)
};

}  // namespace shardwise::device::gpu
