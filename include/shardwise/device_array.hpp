#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "shardwise/array.hpp"
#include "shardwise/device.hpp"
#include "shardwise/execution.hpp"

namespace shardwise {

namespace device {
class Buffer;
}
class ArraySet;

/// A whole array in a device's memory, in C order. Copies share the memory. No work on it is
/// pending once a function has returned it, so any stream may use it at once.
class DeviceArray {
 public:
  DeviceArray(ArraySpec spec, Device device, std::shared_ptr<device::Buffer> buffer)
      : spec_(std::move(spec)), device_(std::move(device)), buffer_(std::move(buffer)) {}

  [[nodiscard]] const ArraySpec& spec() const noexcept { return spec_; }
  [[nodiscard]] const Device& device() const noexcept { return device_; }
  /// A device pointer, or for opencl and xpu a `cl_mem`. An empty array has one too.
  [[nodiscard]] void* handle() const;
  [[nodiscard]] Owner owner() const;
  /// Waits for all work that anyone has queued on the device, and gives the elements as an array
  /// that is copied back as it is read.
  [[nodiscard]] Array array() const;

 private:
  ArraySpec spec_;
  Device device_;
  std::shared_ptr<device::Buffer> buffer_;
};

/// Reads the array into new memory on the device, through pinned staging buffers, with reads and
/// copies overlapping. Host memory is bounded by the staging.
DeviceArray load(const Array& array, const Device& device, const Execution& execution = {});
DeviceArray load(const Array& array, const Device& device, const LoadSettings& settings,
                 const Execution& execution);

/// The same into `bytes` at the caller's device pointer (cpu, cuda and rocm), after waiting for the
/// work that is queued on the device. Once this returns or throws, nothing writes there any more.
void load_into(const Array& array, const Device& device, void* out, std::uint64_t bytes,
               const Execution& execution = {});

// The same for all the arrays of a set at once, in the order of its names.
std::vector<DeviceArray> load(const ArraySet& set, const Device& device,
                              const Execution& execution = {});
void load_into(const ArraySet& set, const Device& device, std::span<const std::span<std::byte>> out,
               const Execution& execution = {});

struct DeviceTile {
  std::uint64_t first_row = 0;
  DeviceArray array;
};

/// Divides the rows evenly among the devices, in order, and loads all the tiles at once.
std::vector<DeviceTile> load_tiles(const Array& array, const std::vector<Device>& devices,
                                   const Execution& execution = {});

}  // namespace shardwise
