#pragma once

#include <array>

#include "device/gpu_api.hpp"

// What only HIP has, in the manner of gpu_api.hpp.

namespace shardwise::device::hip {

using gpu::Status;

inline constexpr Status insufficient_driver = 35;
inline constexpr int multiprocessors_attribute = 63;

/// HIP's versions are major * 10^7 + minor * 10^5 + patch.
constexpr int major_of(int version) { return version / 10'000'000; }

/// ROCm 6 renumbered hipMemoryType to match CUDA's.
constexpr int device_memory(int major) { return major >= 6 ? 2 : 1; }

/// hipPointerAttribute_t, and room for it to grow.
struct PointerAttributes {
  int type;
  int device;
  void* device_pointer;
  void* host_pointer;
  int is_managed;
  std::array<std::byte, 100> rest;
};

/// ROCm 5's hipDeviceProp_t, and room for it to grow. ROCm 6 gave its new layout a new symbol
/// (hipGetDevicePropertiesR0600), and the plain one still fills this.
struct alignas(8) Properties {
  std::array<std::byte, 396> before;
  std::array<char, 256> architecture;
  std::array<std::byte, 3444> rest;
};

#define SHARDWISE_HIP_CALLS(X)                                  \
  X(take_last_error, , hipGetLastError, void)                   \
  X(set_current_device, , hipSetDevice, int)                    \
  X(get_properties, , hipGetDeviceProperties, Properties*, int) \
  X(get_pointer_attributes, , hipPointerGetAttributes, PointerAttributes*, const void*)

struct Calls : gpu::Calls {
  SHARDWISE_HIP_CALLS(SHARDWISE_DECLARE_CALL)
  const char* (*get_error_name)(Status) = nullptr;  ///< hipGetErrorName
};

}  // namespace shardwise::device::hip
