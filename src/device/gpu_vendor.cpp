#include "device/gpu_vendor.hpp"

#include <algorithm>
#include <array>

#include "base/fail.hpp"

namespace shardwise::device::gpu {
namespace {

class GpuRuntime final : public Runtime {
 public:
  explicit GpuRuntime(std::shared_ptr<const Vendor> vendor) : vendor_(std::move(vendor)) {
    try {
      int count = 0;
      vendor_->check(vendor_->calls().count_devices(&count), "count the devices",
                     std::string(backend_name(vendor_->backend())));
      for (int index = 0; index < count; ++index) devices_.push_back(vendor_->device_info(index));
    } catch (const Error& error) {
      refuse(error.what());
    }
    if (devices_.empty()) refuse("the driver finds none.");
  }

  [[nodiscard]] std::vector<DeviceInfo> devices() const override { return devices_; }

  [[nodiscard]] unsigned current_device() const override {
    int current = 0;
    // CUDA refuses if the thread has no context yet.
    if (vendor_->calls().get_current_device(&current) != success) {
      vendor_->forget_failure();
      return 0;
    }
    const auto found = std::ranges::find(
        devices_, current, [&](const DeviceInfo& info) { return vendor_->device_at(info.index); });
    return found == devices_.end() ? 0 : found->index;
  }

  [[nodiscard]] std::unique_ptr<Driver> open(unsigned index) const override {
    try {
      return make_driver(vendor_, devices_.at(index));
    } catch (const Error& error) {  // Another process may hold it exclusively, or have filled it.
      refuse(error.what());
    }
  }

 private:
  [[noreturn]] void refuse(std::string_view reason) const {
    fail_unavailable(vendor_->backend(), fmt::format("no device: {}", reason));
  }

  std::shared_ptr<const Vendor> vendor_;
  std::vector<DeviceInfo> devices_;
};

}  // namespace

void Vendor::check(Status status, std::string_view action, const std::string& label) const {
  if (status == success) return;
  forget_failure();
  throw Error(status == out_of_memory ? ErrorKind::out_of_memory : ErrorKind::io,
              fmt::format("cannot {} on {}: {}.", action, label, describe(status)), label);
}

int Vendor::device_at(unsigned index) const {
  int device = 0;
  check(calls().get_device(&device, static_cast<int>(index)), "find the device",
        label_of(backend(), index));
  return device;
}

DeviceInfo Vendor::device_info(unsigned index) const {
  const int device = device_at(index);
  const std::string label = label_of(backend(), index);
  std::array<char, 257> name{};
  check(calls().get_name(name.data(), name.size() - 1, device), "read the name", label);
  std::size_t memory = 0;
  check(calls().get_total_memory(&memory, device), "measure the memory", label);
  // Every GPU that either runtime supports has float64.
  return {.index = index, .name = name.data(), .memory = memory, .has_float64 = true};
}

std::unique_ptr<Runtime> make_runtime(std::shared_ptr<const Vendor> vendor) {
  return std::make_unique<GpuRuntime>(std::move(vendor));
}

}  // namespace shardwise::device::gpu
