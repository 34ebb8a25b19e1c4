#pragma once

#include <string_view>

// Each kernel is written once, in the C that OpenCL, CUDA and HIP share. A back end puts one of
// these before it, for the words in which they differ.

namespace shardwise::device {

inline constexpr std::string_view opencl_prelude = R"(
#ifdef cl_khr_fp64
#pragma OPENCL EXTENSION cl_khr_fp64 : enable
#endif
#pragma OPENCL FP_CONTRACT OFF
#define KERNEL __kernel
#define FUNCTION
#define GLOBAL __global
#define SHARED __local
#define GROUP ((unsigned)get_group_id(0))
#define MEMBER ((unsigned)get_local_id(0))
#define GROUP_SIZE ((unsigned)get_local_size(0))
#define BARRIER() barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE)
)";

/// For CUDA and HIP, where contraction is turned off by a compiler option.
inline constexpr std::string_view cuda_prelude = R"(
#define KERNEL extern "C" __global__
#define FUNCTION __device__ inline
#define GLOBAL
#define SHARED __shared__
#define GROUP ((unsigned)blockIdx.x)
#define MEMBER ((unsigned)threadIdx.x)
#define GROUP_SIZE ((unsigned)blockDim.x)
#define BARRIER() __syncthreads()
)";

}  // namespace shardwise::device
