// ROCm through HIP, which has a current device where CUDA has a stack of contexts.

#include "base/fail.hpp"
#include "base/text.hpp"
#include "device/gpu_vendor.hpp"
#include "device/hip_api.hpp"
#include "device/hip_compiler.hpp"

namespace shardwise::device::hip {
namespace {

using gpu::success;

constexpr int oldest_major = 5;

[[noreturn]] void refuse_rocm(std::string_view kind, std::string_view reason) {
  fail_unavailable(Backend::rocm, fmt::format("{}: {}", kind, reason));
}

Calls bind_hip_calls(const os::Library& library) {
  Calls calls;
  try {
    SHARDWISE_GPU_CALLS(SHARDWISE_BIND_HIP)
    SHARDWISE_HIP_CALLS(SHARDWISE_BIND_HIP)
    library.bind(calls.get_error_name, "hipGetErrorName");
  } catch (const Error& error) {
    refuse_rocm("old driver", error.what());
  }
  return calls;
}

class CurrentDevice final : public gpu::Context {
 public:
  CurrentDevice(const gpu::Vendor& vendor, const os::Library& library, const Calls& calls,
                unsigned index)
      : vendor_(vendor), library_(library), calls_(calls), index_(static_cast<int>(index)) {}

  [[nodiscard]] Status enter(int& previous) const override {
    const Status status = calls_.get_current_device(&previous);
    return status != success || previous == index_ ? status : calls_.set_current_device(index_);
  }

  void leave(int previous) const override {
    if (previous != index_) calls_.set_current_device(previous);
  }

  [[nodiscard]] std::string compile(const gpu::Source& source) const override {
    Properties properties{};
    vendor_.check(calls_.get_properties(&properties, index_), "read the architecture",
                  source.label);
    properties.architecture.back() = '\0';
    const std::string architecture = properties.architecture.data();
    if (!architecture.starts_with("gfx")) {
      fail_on(ErrorKind::io, source.label, "has an architecture that is not AMD's: {}.",
              excerpt(architecture));
    }
    return gpu::run_compiler(find_compiler(library_), source, compiler_options(architecture)).code;
  }

 private:
  const gpu::Vendor& vendor_;
  const os::Library& library_;
  const Calls& calls_;
  int index_;
};

class Hip final : public gpu::Vendor {
 public:
  Hip() : library_(open_library()), calls_(bind_hip_calls(library_)) {
    require_started(calls_.initialize(0));
    int version = 0;
    require_started(calls_.get_version(&version));
    major_ = major_of(version);
    if (major_ < oldest_major) {
      refuse_rocm("old driver", fmt::format("it has HIP {}, but {} is needed.\nUpdate ROCm.",
                                            major_, oldest_major));
    }
  }

  [[nodiscard]] Backend backend() const override { return Backend::rocm; }
  [[nodiscard]] const gpu::Calls& calls() const override { return calls_; }
  [[nodiscard]] int multiprocessors_attribute() const override {
    return hip::multiprocessors_attribute;
  }

  [[nodiscard]] std::string describe(Status status) const override {
    const char* name = calls_.get_error_name(status);
    return name != nullptr ? name : fmt::format("HIP error {}", status);
  }

  void forget_failure() const override { calls_.take_last_error(); }

  [[nodiscard]] Status locate(void* pointer, std::optional<unsigned>& index) const override {
    PointerAttributes found{};
    const Status status = calls_.get_pointer_attributes(&found, pointer);
    if (status ==
        gpu::invalid_value) {  // Before ROCm 6, the answer for memory that it does not know.
      forget_failure();
      return success;
    }
    const bool is_on_device = found.type == device_memory(major_) || found.is_managed != 0;
    if (status == success && is_on_device && found.device >= 0) index = found.device;
    return status;
  }

  [[nodiscard]] std::unique_ptr<gpu::Context> open(unsigned index) const override {
    return std::make_unique<CurrentDevice>(*this, library_, calls_, index);
  }

 private:
  void require_started(Status status) const {
    if (status == success) return;
    forget_failure();
    if (status == insufficient_driver)
      refuse_rocm("old driver", describe(status) + ".\nUpdate the amdgpu driver.");
    refuse_rocm(
        "no device",
        fmt::format("HIP finds no AMD GPU ({}).\nCheck rocminfo, HIP_VISIBLE_DEVICES, and that "
                    "you may open /dev/kfd.",
                    describe(status)));
  }

  os::Library library_;
  Calls calls_;
  int major_ = 0;
};

}  // namespace
}  // namespace shardwise::device::hip

namespace shardwise::device {

std::unique_ptr<Runtime> open_rocm_runtime() {
  return gpu::make_runtime(std::make_shared<hip::Hip>());
}

}  // namespace shardwise::device
