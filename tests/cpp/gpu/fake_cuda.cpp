// The fake as libcuda and NVRTC.

#include <array>

#include "device/cuda_api.hpp"
#include "fake_gpu.hpp"

namespace shardwise::fake {
namespace {

using namespace device::gpu;
using namespace device::cuda;

/// A context is the address of its device's element, which counts those who have retained it.
std::array<int, 16> contexts{};

// Plain data, which can still be used while the process ends.
thread_local std::array<int, 2> stack{};
thread_local std::size_t depth = 0;

struct Balance {
  ~Balance() { require(depth == 0, "every push is popped"); }
};

Status get_error_name(Status status, const char** out) {
  *out = status == no_device ? "CUDA_ERROR_NO_DEVICE" : "CUDA_ERROR_UNKNOWN";
  return success;
}

Status get_error_text(Status /*status*/, const char** out) {
  *out = "the fake driver failed";
  return success;
}

Status get_pointer_attribute(void* out, int attribute, void* pointer) {
  const auto place = find_place(pointer);
  if (!place || (attribute != memory_type_attribute && attribute != device_ordinal_attribute))
    return invalid_value;
  const int type = place->is_pinned ? 1 : static_cast<int>(device_memory);
  *static_cast<int*>(out) = attribute == memory_type_attribute ? type : place->device;
  return success;
}

Status retain_context(void** out, int device) {
  *out = &++contexts.at(device);
  return success;
}

Status release_context(int device) {
  require(contexts.at(device)-- > 0, "a context is retained before it is released");
  return success;
}

Status push_context(void* context) {
  thread_local const Balance balance;
  require(context != nullptr && *static_cast<int*>(context) > 0,
          "a context is retained while it is used");
  require(depth < stack.size(), "every push is popped");
  stack.at(depth++) = static_cast<int>(static_cast<int*>(context) - contexts.data());
  return success;
}

Status pop_context(void** out) {
  require(depth > 0, "only what was pushed is popped");
  *out = &contexts.at(stack.at(--depth));
  return success;
}

Status get_compiler_version(int* major, int* minor) {
  *major = 13;
  *minor = 99;  // So that no real builtins go by its name.
  return success;
}

Status count_architectures(int* out) {
  *out = 2;
  return success;
}

Status get_architectures(int* out) {
  out[0] = 80;
  out[1] = 90;
  return success;
}

Status get_ptx_size(void* program, std::size_t* size) { return get_text_size(program, size); }
Status get_ptx(void* program, char* text) { return get_text(program, text); }

}  // namespace

Status get_device_attribute(int* out, int attribute, int /*device*/) {
  if (attribute == multiprocessors_attribute) {
    *out = multiprocessors;
    return success;
  }
  if (attribute != capability_major_attribute && attribute != capability_minor_attribute)
    return invalid_value;
  const auto architecture = static_cast<int>(setting("FAKE_GPU_ARCHITECTURE", 90));
  *out = attribute == capability_major_attribute ? architecture / 10 : architecture % 10;
  return success;
}

int current_device() { return depth > 0 ? stack.at(depth - 1) : -1; }
int version() { return 13'000; }
Status note(Status status) { return status; }

}  // namespace shardwise::fake

SHARDWISE_GPU_CALLS(FAKE_EXPORT_CUDA)
SHARDWISE_GPU_COMPILER_CALLS(FAKE_EXPORT_CUDA)
SHARDWISE_CUDA_CALLS(FAKE_EXPORT_CUDA)
SHARDWISE_NVRTC_CALLS(FAKE_EXPORT_CUDA)

/// A real NVRTC asks the driver for private tables, and crashes if it gets none. Each begins with
/// its size, so this one is empty.
// NOLINTNEXTLINE(readability-identifier-naming): NVIDIA's name
extern "C" [[gnu::visibility("default")]] int cuGetExportTable(const void** table,
                                                               const void* /*id*/) {
  static constexpr std::size_t size = 0;
  *table = &size;
  return 0;
}
