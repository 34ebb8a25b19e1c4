#pragma once

#include "device/gpu_api.hpp"

// What only CUDA has, in the manner of gpu_api.hpp.

namespace shardwise::device::cuda {

using gpu::Status;

inline constexpr Status stub_library = 34;
inline constexpr Status driver_mismatch = 803;
inline constexpr Status compatibility_not_supported = 804;

inline constexpr int multiprocessors_attribute = 16;
inline constexpr int capability_major_attribute = 75;
inline constexpr int capability_minor_attribute = 76;
inline constexpr int memory_type_attribute = 2;
inline constexpr int device_ordinal_attribute = 9;
inline constexpr unsigned device_memory = 2;

#define SHARDWISE_CUDA_CALLS(X)                                        \
  X(get_error_name, cuGetErrorName, , int, const char**)               \
  X(get_error_text, cuGetErrorString, , int, const char**)             \
  X(get_pointer_attribute, cuPointerGetAttribute, , void*, int, void*) \
  X(retain_context, cuDevicePrimaryCtxRetain, , void**, int)           \
  X(release_context, cuDevicePrimaryCtxRelease_v2, , int)              \
  X(push_context, cuCtxPushCurrent_v2, , void*)                        \
  X(pop_context, cuCtxPopCurrent_v2, , void**)

#define SHARDWISE_NVRTC_CALLS(X)                            \
  X(get_compiler_version, nvrtcVersion, , int*, int*)       \
  X(count_architectures, nvrtcGetNumSupportedArchs, , int*) \
  X(get_architectures, nvrtcGetSupportedArchs, , int*)      \
  X(get_ptx_size, nvrtcGetPTXSize, , void*, std::size_t*)   \
  X(get_ptx, nvrtcGetPTX, , void*, char*)

struct Calls : gpu::Calls {
  SHARDWISE_CUDA_CALLS(SHARDWISE_DECLARE_CALL)
};

struct CompilerCalls : gpu::CompilerCalls {
  SHARDWISE_NVRTC_CALLS(SHARDWISE_DECLARE_CALL)
};

}  // namespace shardwise::device::cuda
