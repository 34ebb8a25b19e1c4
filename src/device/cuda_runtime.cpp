// CUDA through its driver API, in the primary context: the one that PyTorch and CuPy use, so that
// pointers pass freely between them and us.

#include "base/fail.hpp"
#include "device/cuda_api.hpp"
#include "device/cuda_compiler.hpp"
#include "device/gpu_libraries.hpp"
#include "device/gpu_vendor.hpp"

namespace shardwise::device::cuda {
namespace {

using gpu::success;

constexpr int oldest_version = 11'000;

[[noreturn]] void refuse(std::string_view kind, std::string_view reason) {
  fail_unavailable(Backend::cuda, fmt::format("{}: {}", kind, reason));
}

os::Library open_library() {
  try {
    return gpu::open_first(
        {"libcuda.so.1"}, "libcuda.so.1",
        "Install NVIDIA's driver, for CUDA 11 or later. A container needs --gpus.");
  } catch (const Error& error) {
    refuse("no library", error.what());
  }
}

Calls bind_calls(const os::Library& library) {
  Calls calls;
  try {
    SHARDWISE_GPU_CALLS(SHARDWISE_BIND_CUDA)
    SHARDWISE_CUDA_CALLS(SHARDWISE_BIND_CUDA)
  } catch (const Error& error) {
    refuse("old driver", error.what());
  }
  return calls;
}

class PrimaryContext final : public gpu::Context {
 public:
  PrimaryContext(const gpu::Vendor& vendor, const Calls& calls, int driver_version, unsigned index)
      : calls_(calls), driver_version_(driver_version), device_(vendor.device_at(index)) {
    const std::string label = label_of(Backend::cuda, index);
    const auto attribute = [&](int name) {
      int value = 0;
      vendor.check(calls.get_device_attribute(&value, name, device_), "read the architecture",
                   label);
      return value;
    };
    architecture_ =
        10 * attribute(capability_major_attribute) + attribute(capability_minor_attribute);
    vendor.check(calls.retain_context(&handle_, device_), "open a context", label);
  }

  ~PrimaryContext() override { calls_.release_context(device_); }

  [[nodiscard]] Status enter(int& /*previous*/) const override {
    return calls_.push_context(handle_);
  }

  void leave(int /*previous*/) const override {
    void* popped = nullptr;
    calls_.pop_context(&popped);
  }

  [[nodiscard]] std::string compile(const gpu::Source& source) const override {
    const Compiler compiler = find_compiler(architecture_, driver_version_);
    return gpu::run_compiler(compiler.calls, source, compiler.options).code;
  }

 private:
  const Calls& calls_;
  int driver_version_;
  int device_;
  int architecture_ = 0;
  void* handle_ = nullptr;
};

class Cuda final : public gpu::Vendor {
 public:
  Cuda() : calls_(bind_calls(open_library())) {
    require_started(calls_.get_version(&version_));
    if (version_ < oldest_version) {
      refuse("old driver",
             fmt::format("it has CUDA {}.{}, but 11.0 is needed.\nUpdate NVIDIA's driver.",
                         version_ / 1000, version_ % 1000 / 10));
    }
    require_started(calls_.initialize(0));
  }

  [[nodiscard]] Backend backend() const override { return Backend::cuda; }
  [[nodiscard]] const gpu::Calls& calls() const override { return calls_; }
  [[nodiscard]] int multiprocessors_attribute() const override {
    return cuda::multiprocessors_attribute;
  }

  [[nodiscard]] std::string describe(Status status) const override {
    const char* name = nullptr;
    const char* text = nullptr;
    calls_.get_error_name(status, &name);
    calls_.get_error_text(status, &text);
    if (name == nullptr || text == nullptr) return fmt::format("CUDA error {}", status);
    return fmt::format("{} ({})", text, name);
  }

  /// The driver API keeps no last error.
  void forget_failure() const override {}

  [[nodiscard]] Status locate(void* pointer, std::optional<unsigned>& index) const override {
    unsigned type = 0;
    Status status = calls_.get_pointer_attribute(&type, memory_type_attribute, pointer);
    if (status == gpu::invalid_value) return success;  // CUDA has never heard of it.
    if (status != success || type != device_memory) return status;
    int ordinal = 0;
    status = calls_.get_pointer_attribute(&ordinal, device_ordinal_attribute, pointer);
    if (status == success && ordinal >= 0) index = ordinal;
    return status;
  }

  [[nodiscard]] std::unique_ptr<gpu::Context> open(unsigned index) const override {
    return std::make_unique<PrimaryContext>(*this, calls_, version_, index);
  }

 private:
  void require_started(Status status) const {
    switch (status) {
      case success:
        return;
      case stub_library:
        refuse("no library",
               "libcuda.so.1 is the toolkit's stub, not a driver.\nTake its stubs folder out of "
               "LD_LIBRARY_PATH, or install NVIDIA's driver.");
      case driver_mismatch:
      case compatibility_not_supported:
        refuse("old driver",
               describe(status) +
                   ".\nlibcuda.so.1 must match the kernel's module. After an update, reboot.");
      default:
        refuse("no device", describe(status) +
                                ".\nCheck nvidia-smi and CUDA_VISIBLE_DEVICES. A process that was "
                                "forked after using CUDA cannot use it.");
    }
  }

  Calls calls_;
  int version_ = 0;
};

}  // namespace
}  // namespace shardwise::device::cuda

namespace shardwise::device {

std::unique_ptr<Runtime> open_cuda_runtime() {
  return gpu::make_runtime(std::make_shared<cuda::Cuda>());
}

}  // namespace shardwise::device
