// Our declarations against the vendors' own. The checks are made by compiling this file; running it
// only reports which headers were there.

#include <gtest/gtest.h>

#include <string_view>
#include <type_traits>

#include "device/cuda_api.hpp"
#include "device/hip_api.hpp"

#ifdef HAS_CUDA_HEADERS
#include <cuda.h>
#include <nvrtc.h>
#endif
#ifdef HAS_HIP_HEADERS
#define __HIP_PLATFORM_AMD__
#define __HIP_DISABLE_CPP_FUNCTIONS__
#include <hip/hip_runtime_api.h>
#include <hip/hip_version.h>
#include <hip/hiprtc.h>
#endif

namespace shardwise::device {
namespace {

// NOLINTBEGIN(misc-redundant-expression): it sees only the instances in which both sides agree
template <class Ours, class Theirs>
constexpr bool is_passed_alike() {
  using A = std::remove_cv_t<Ours>;
  using B = std::remove_cv_t<Theirs>;
  if constexpr (std::is_same_v<A, void*> || std::is_same_v<A, const void*>) {
    return std::is_pointer_v<B> || std::is_same_v<B, unsigned long long>;
  } else if constexpr (std::is_pointer_v<A> && std::is_pointer_v<B>) {
    return is_passed_alike<std::remove_pointer_t<A>, std::remove_pointer_t<B>>();
  } else if constexpr (std::is_class_v<A> && std::is_class_v<B>) {
    return sizeof(A) >= sizeof(B) && alignof(A) >= alignof(B);
  } else if constexpr (std::is_enum_v<B>) {
    return std::is_same_v<A, int> && sizeof(B) == sizeof(int);
  } else {
    return std::is_same_v<A, B>;
  }
}

template <class Ours, class Theirs>
constexpr bool is_called_alike = false;
template <class R, class... As, class S, class... Bs>
  requires(sizeof...(As) == sizeof...(Bs))
constexpr bool is_called_alike<R(As...), S(Bs...)> =
    is_passed_alike<R, S>() && (is_passed_alike<As, Bs>() && ...);
// NOLINTEND(misc-redundant-expression)

static_assert(is_called_alike<int(void**), int(unsigned long long*)>);
static_assert(!is_called_alike<int(std::size_t*), int(unsigned*)>);
static_assert(!is_called_alike<int(void*), int(void*, int)>);

#define SPELLING(symbol) #symbol

#ifdef HAS_CUDA_HEADERS
// cuda.h renames a call by macro when it has a later version. Ours must be the last.
#define CHECK_CUDA(name, symbol, hip, ...)                                     \
  static_assert(is_called_alike<int(__VA_ARGS__), decltype(symbol)>, #symbol); \
  static_assert(std::string_view(#symbol) == SPELLING(symbol));
SHARDWISE_GPU_CALLS(CHECK_CUDA)
SHARDWISE_GPU_COMPILER_CALLS(CHECK_CUDA)
SHARDWISE_CUDA_CALLS(CHECK_CUDA)
SHARDWISE_NVRTC_CALLS(CHECK_CUDA)

static_assert(gpu::success == CUDA_SUCCESS);
static_assert(gpu::success == NVRTC_SUCCESS);
static_assert(gpu::invalid_value == CUDA_ERROR_INVALID_VALUE);
static_assert(gpu::out_of_memory == CUDA_ERROR_OUT_OF_MEMORY);
static_assert(gpu::no_device == CUDA_ERROR_NO_DEVICE);
static_assert(gpu::non_blocking_stream == CU_STREAM_NON_BLOCKING);
static_assert(gpu::portable_pinning == CU_MEMHOSTALLOC_PORTABLE);
static_assert(gpu::largest_group_attribute == CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK);
static_assert(cuda::stub_library == CUDA_ERROR_STUB_LIBRARY);
static_assert(cuda::driver_mismatch == CUDA_ERROR_SYSTEM_DRIVER_MISMATCH);
static_assert(cuda::compatibility_not_supported == CUDA_ERROR_COMPAT_NOT_SUPPORTED_ON_DEVICE);
static_assert(cuda::multiprocessors_attribute == CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT);
static_assert(cuda::capability_major_attribute == CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR);
static_assert(cuda::capability_minor_attribute == CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR);
static_assert(cuda::memory_type_attribute == CU_POINTER_ATTRIBUTE_MEMORY_TYPE);
static_assert(cuda::device_ordinal_attribute == CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL);
static_assert(cuda::device_memory == CU_MEMORYTYPE_DEVICE);
#endif

#ifdef HAS_HIP_HEADERS
#define CHECK_HIP(name, cuda, symbol, ...) \
  static_assert(is_called_alike<int(__VA_ARGS__), decltype(symbol)>, #symbol);
using hip::PointerAttributes;
using hip::Properties;
SHARDWISE_GPU_CALLS(CHECK_HIP)
SHARDWISE_GPU_COMPILER_CALLS(CHECK_HIP)
SHARDWISE_HIP_CALLS(CHECK_HIP)
static_assert(is_called_alike<std::remove_pointer_t<decltype(hip::Calls::get_error_name)>,
                              decltype(hipGetErrorName)>);

static_assert(gpu::success == hipSuccess);
static_assert(gpu::success == HIPRTC_SUCCESS);
static_assert(gpu::invalid_value == hipErrorInvalidValue);
static_assert(gpu::out_of_memory == hipErrorOutOfMemory);
static_assert(hip::insufficient_driver == hipErrorInsufficientDriver);
static_assert(gpu::no_device == hipErrorNoDevice);
static_assert(gpu::non_blocking_stream == hipStreamNonBlocking);
static_assert(gpu::portable_pinning == hipHostMallocPortable);
static_assert(gpu::largest_group_attribute == HIP_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK);
static_assert(hip::multiprocessors_attribute == hipDeviceAttributeMultiprocessorCount);
static_assert(hip::major_of(HIP_VERSION) == HIP_VERSION_MAJOR);
static_assert(hip::device_memory(HIP_VERSION_MAJOR) == hipMemoryTypeDevice);
static_assert(offsetof(PointerAttributes, device) == offsetof(hipPointerAttribute_t, device));
static_assert(offsetof(PointerAttributes, is_managed) ==
              offsetof(hipPointerAttribute_t, isManaged));
#if HIP_VERSION_MAJOR < 6  // Later headers give this name to the new layout.
static_assert(offsetof(Properties, architecture) == offsetof(hipDeviceProp_t, gcnArchName));
static_assert(offsetof(PointerAttributes, type) == offsetof(hipPointerAttribute_t, memoryType));
#else
static_assert(offsetof(PointerAttributes, type) == offsetof(hipPointerAttribute_t, type));
#endif
#endif

TEST(GpuHeaders, CudasAgreeWithOurDeclarations) {
#ifndef HAS_CUDA_HEADERS
  GTEST_SKIP() << "cuda.h and nvrtc.h were not found";
#endif
}

TEST(GpuHeaders, HipsAgreeWithOurDeclarations) {
#ifndef HAS_HIP_HEADERS
  GTEST_SKIP() << "HIP's headers were not found";
#endif
}

}  // namespace
}  // namespace shardwise::device
