// The fake as libamdhip64, in the manner of ROCm 5 or of a later one.

#include <utility>

#include "device/hip_api.hpp"
#include "fake_gpu.hpp"

using shardwise::device::hip::PointerAttributes;
using shardwise::device::hip::Properties;

namespace shardwise::fake {
namespace {

using namespace device::gpu;

thread_local int current = 0;
thread_local Status last_error = success;

struct Balance {
  ~Balance() { require(current == 0, "the current device is put back"); }
};

Status set_current_device(int device) {
  thread_local const Balance balance;
  int handle = 0;
  const Status status = get_device(&handle, device);
  if (status == success) current = device;
  return status;
}

Status get_properties(Properties* out, int /*device*/) {
  out->architecture = {"gfx90a:xnack-"};
  return success;
}

Status get_pointer_attributes(PointerAttributes* out, const void* pointer) {
  const bool is_rocm_5 = setting("FAKE_GPU_VERSION", version()) < 60'000'000;
  const auto place = find_place(pointer);
  if (!place && is_rocm_5) return invalid_value;
  *out = {};
  out->device = place ? place->device : -2;
  if (place) out->type = (place->is_pinned ? 1 : 2) - (is_rocm_5 ? 1 : 0);
  return success;
}

Status take_last_error() { return last_error; }

}  // namespace

Status get_device_attribute(int* out, int attribute, int /*device*/) {
  *out = multiprocessors;
  return attribute == device::hip::multiprocessors_attribute ? success : invalid_value;
}

int current_device() { return current; }
int version() { return 70'000'000; }

Status note(Status status) {
  if (status != success) last_error = status;
  return status;
}

template <>
Status forward<take_last_error>() {
  return std::exchange(last_error, success);
}

}  // namespace shardwise::fake

SHARDWISE_GPU_CALLS(FAKE_EXPORT_HIP)
SHARDWISE_HIP_CALLS(FAKE_EXPORT_HIP)

// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" [[gnu::visibility("default")]] const char* hipGetErrorName(int status) {
  return status == shardwise::device::gpu::no_device ? "hipErrorNoDevice" : "hipErrorUnknown";
}
