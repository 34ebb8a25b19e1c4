#pragma once

#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "device/driver.hpp"
#include "device/gpu_api.hpp"
#include "device/gpu_compiler.hpp"

// One implementation serves CUDA and HIP. These two classes are where they differ.

namespace shardwise::device::gpu {

/// The state that a device's work belongs to, shared with every other library in the process.
class Context : public Resource {
 public:
  /// Makes the device this thread's current one. `previous` is for `leave`, which undoes that.
  [[nodiscard]] virtual Status enter(int& previous) const = 0;
  virtual void leave(int previous) const = 0;
  /// Code that `load_module` takes.
  [[nodiscard]] virtual std::string compile(const Source& source) const = 0;
};

/// A runtime that has been initialised. It outlives its contexts.
class Vendor : public Resource {
 public:
  [[nodiscard]] virtual Backend backend() const = 0;
  [[nodiscard]] virtual const Calls& calls() const = 0;
  /// The number of the device attribute that counts them.
  [[nodiscard]] virtual int multiprocessors_attribute() const = 0;
  [[nodiscard]] virtual std::string describe(Status status) const = 0;
  /// Keeps a failure of ours from being reported to the next library that asks for the last error.
  virtual void forget_failure() const = 0;
  /// Sets `index` to the device whose memory this is, and leaves it empty for any other address.
  [[nodiscard]] virtual Status locate(void* pointer, std::optional<unsigned>& index) const = 0;
  [[nodiscard]] virtual std::unique_ptr<Context> open(unsigned index) const = 0;

  /// Throws "cannot ACTION on LABEL: ..." unless the call succeeded.
  void check(Status status, std::string_view action, const std::string& label) const;
  /// The runtime's handle for a device.
  [[nodiscard]] int device_at(unsigned index) const;
  [[nodiscard]] DeviceInfo device_info(unsigned index) const;
};

/// Throws through `fail_unavailable` if there is no device.
std::unique_ptr<Runtime> make_runtime(std::shared_ptr<const Vendor> vendor);
std::unique_ptr<Driver> make_driver(const std::shared_ptr<const Vendor>& vendor,
                                    const DeviceInfo& info);

}  // namespace shardwise::device::gpu
