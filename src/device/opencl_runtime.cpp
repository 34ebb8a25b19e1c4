// Finding OpenCL's devices. `opencl` has them all, GPUs first; `xpu` has Intel's GPUs alone.

#include <algorithm>
#include <functional>

#include "base/fail.hpp"
#include "base/os/library.hpp"
#include "base/os/signal_keeper.hpp"
#include "base/text.hpp"
#include "device/opencl_api.hpp"

namespace shardwise::device::opencl {
namespace {

constexpr cl_uint intel_vendor_id = 0x8086;

bool is_gpu(cl_device_id device) {
  return (property<cl_device_type>(device, CL_DEVICE_TYPE) & CL_DEVICE_TYPE_GPU) != 0;
}

bool is_intel_gpu(cl_device_id device) {
  return is_gpu(device) && property<cl_uint>(device, CL_DEVICE_VENDOR_ID) == intel_vendor_id;
}

std::string text_property(cl_device_id device, cl_device_info name) {
  return std::string(trim(query_text([&](std::size_t size, void* out, std::size_t* needed) {
    return api().clGetDeviceInfo(device, name, size, out, needed);
  })));
}

std::vector<cl_platform_id> find_platforms() {
  cl_uint count = 0;
  if (api().clGetPlatformIDs(0, nullptr, &count) != CL_SUCCESS) return {};
  std::vector<cl_platform_id> platforms(count);
  if (count > 0 && api().clGetPlatformIDs(count, platforms.data(), nullptr) != CL_SUCCESS)
    return {};
  return platforms;
}

std::vector<cl_device_id> find_devices(Backend backend) {
  std::vector<cl_device_id> all;
  for (cl_platform_id platform : find_platforms()) {
    cl_uint count = 0;
    if (api().clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 0, nullptr, &count) != CL_SUCCESS)
      continue;
    std::vector<cl_device_id> found(count);
    if (api().clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, count, found.data(), nullptr) !=
        CL_SUCCESS)
      continue;
    all.insert(all.end(), found.begin(), found.end());
  }
  std::ranges::stable_partition(all, is_gpu);
  if (backend == Backend::xpu) std::erase_if(all, std::not_fn(is_intel_gpu));
  return all;
}

std::string why_no_device(Backend backend) {
  const std::string_view advice =
      backend == Backend::xpu
          ? "An Intel GPU needs its compute runtime (on Debian, intel-opencl-icd)."
          : "Install your GPU's driver, or PoCL for the CPU (on Debian, pocl-opencl-icd).";
  if (find_platforms().empty())
    return fmt::format("no device: no OpenCL driver is installed.\n{}", advice);
  std::string others;
  for (cl_device_id device : find_devices(Backend::opencl)) {
    others.append(others.empty() ? "" : ", ").append(text_property(device, CL_DEVICE_NAME));
  }
  if (others.empty()) return fmt::format("no device: the OpenCL drivers find none.\n{}", advice);
  return fmt::format("no device: OpenCL finds no Intel GPU, only {}.\n{}", others, advice);
}

class OpenClRuntime final : public Runtime {
 public:
  explicit OpenClRuntime(Backend backend) : backend_(backend) {
    const os::SignalKeeper keeper;
    try {
      api();
    } catch (const Error& error) {
      fail_unavailable(backend, fmt::format("no library: {}", error.what()));
    }
    devices_ = find_devices(backend);
    if (devices_.empty()) fail_unavailable(backend, why_no_device(backend));
  }

  [[nodiscard]] std::vector<DeviceInfo> devices() const override {
    std::vector<DeviceInfo> infos;
    infos.reserve(devices_.size());
    for (cl_device_id device : devices_) {
      infos.push_back(
          {static_cast<unsigned>(infos.size()), text_property(device, CL_DEVICE_NAME),
           property<cl_ulong>(device, CL_DEVICE_GLOBAL_MEM_SIZE),
           property<cl_device_fp_config>(device, CL_DEVICE_DOUBLE_FP_CONFIG) != 0,
           (property<cl_device_type>(device, CL_DEVICE_TYPE) & CL_DEVICE_TYPE_CPU) != 0});
    }
    return infos;
  }

  [[nodiscard]] std::unique_ptr<Driver> open(unsigned index) const override {
    const std::string version = text_property(devices_.at(index), CL_DEVICE_VERSION);
    if (version.starts_with("OpenCL 1.0") || version.starts_with("OpenCL 1.1")) {
      fail_unavailable(backend_, fmt::format("old driver: it has {}, but 1.2 is needed.", version));
    }
    return open_driver(backend_, devices().at(index), devices_.at(index));
  }

 private:
  Backend backend_;
  std::vector<cl_device_id> devices_;
};

}  // namespace

const Api& api() {
  static const Api loaded = [] {
    const os::Library library("libOpenCL.so.1",
                              "Install an OpenCL loader (on Debian, ocl-icd-libopencl1).");
    Api calls;
#define SHARDWISE_BIND(name) library.bind(calls.name, #name);
    SHARDWISE_OPENCL_CALLS(SHARDWISE_BIND)
#undef SHARDWISE_BIND
    return calls;
  }();
  return loaded;
}

std::string describe(cl_int status) {
  switch (status) {
    case CL_DEVICE_NOT_AVAILABLE:
      return "the device is not available";
    case CL_COMPILER_NOT_AVAILABLE:
      return "the driver has no compiler";
    case CL_MEM_OBJECT_ALLOCATION_FAILURE:
      return "the device is out of memory";
    case CL_OUT_OF_RESOURCES:
      return "the device is out of resources";
    case CL_OUT_OF_HOST_MEMORY:
      return "the host is out of memory";
    default:
      return fmt::format("OpenCL error {}", status);
  }
}

Owner identify(Backend backend, cl_device_id device) {
  const Backend actual =
      backend == Backend::xpu && is_intel_gpu(device) ? Backend::xpu : Backend::opencl;
  const auto all = find_devices(actual);
  return {actual, static_cast<unsigned>(std::ranges::find(all, device) - all.begin()),
          text_property(device, CL_DEVICE_NAME)};
}

}  // namespace shardwise::device::opencl

namespace shardwise::device {

std::unique_ptr<Runtime> open_opencl_runtime() {
  return std::make_unique<opencl::OpenClRuntime>(Backend::opencl);
}
std::unique_ptr<Runtime> open_xpu_runtime() {
  return std::make_unique<opencl::OpenClRuntime>(Backend::xpu);
}

}  // namespace shardwise::device
