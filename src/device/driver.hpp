#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "shardwise/device.hpp"

// What a back end implements: allocate, copy, launch. One conformance suite tests them all. Errors
// are thrown as `Error`s that name the device, and destructors never throw.

namespace shardwise::device {

class Resource {
 public:
  Resource() = default;
  Resource(const Resource&) = delete;
  Resource& operator=(const Resource&) = delete;
  virtual ~Resource() = default;
};

class Buffer : public Resource {
 public:
  /// A device pointer, or a `cl_mem`.
  [[nodiscard]] virtual void* handle() const = 0;
  /// Asks the runtime.
  [[nodiscard]] virtual Owner owner() const = 0;
};

/// A compiled function. Any lane of its device may launch it, from any thread.
class Kernel : public Resource {
 public:
  [[nodiscard]] virtual unsigned largest_group() const = 0;
};

using Argument = std::variant<const Buffer*, std::uint32_t, double>;

struct Grid {
  std::uint32_t groups;
  std::uint32_t group_size;
};

/// A queue that runs its work in order, with pinned host memory of its own. One thread uses it at a
/// time, but not always the same one. Destroying it waits for its work.
class Lane : public Resource {
 public:
  [[nodiscard]] virtual std::span<std::byte> staging() = 0;

  // These three only queue the work. `bytes` is a part of the staging, and is not empty.
  virtual void upload(std::span<const std::byte> bytes, const Buffer& to, std::uint64_t offset) = 0;
  virtual void download(const Buffer& from, std::uint64_t offset, std::span<std::byte> bytes) = 0;
  virtual void launch(const Kernel& kernel, Grid grid, std::span<const Argument> arguments) = 0;

  /// Waits for all that is queued, and throws if any of it failed. Either way nothing is pending.
  virtual void finish() = 0;
};

/// One open device. It is thread-safe, and outlives all that it makes.
class Driver : public Resource {
 public:
  Driver(Backend backend, DeviceInfo info) : backend_(backend), info_(std::move(info)) {}

  [[nodiscard]] Backend backend() const { return backend_; }
  [[nodiscard]] const DeviceInfo& info() const { return info_; }
  /// "cpu", "cuda:1"
  [[nodiscard]] std::string label() const;

  /// `bytes` is at least 1. Too little memory is reported through `fail_for_device_memory`.
  [[nodiscard]] virtual std::unique_ptr<Buffer> allocate(std::uint64_t bytes,
                                                         const std::string& object) = 0;
  /// The caller's memory. Throws unless the runtime says that all of it lies on this device.
  [[nodiscard]] virtual std::unique_ptr<Buffer> borrow(void* pointer, std::uint64_t bytes) = 0;
  [[nodiscard]] virtual std::unique_ptr<Lane> make_lane(std::size_t staging_bytes) = 0;
  /// `source` is in the dialect of dialect.hpp. Multiplies and adds must not be fused.
  [[nodiscard]] virtual std::unique_ptr<Kernel> compile(std::string_view source,
                                                        const std::string& entry) = 0;
  /// Waits for the work that other libraries have queued on memory that they share with us.
  virtual void synchronize() = 0;
  /// How many groups of a kernel can run at once without sharing a processor.
  [[nodiscard]] virtual unsigned multiprocessors() const { return 1; }

  // Destroying a buffer never waits for the device. Where freeing would, the memory is kept.
  /// Whether enough is kept to be worth a wait.
  [[nodiscard]] virtual bool keeps_much_memory() const { return false; }
  /// Waits for the device, and frees what is kept.
  virtual void release_memory() {}

 private:
  Backend backend_;
  DeviceInfo info_;
};

/// A vendor's runtime, once its library has been opened. It has at least one device.
class Runtime : public Resource {
 public:
  [[nodiscard]] virtual std::vector<DeviceInfo> devices() const = 0;
  /// The one that the calling thread has chosen through the vendor's own library, if it has.
  [[nodiscard]] virtual unsigned current_device() const { return 0; }
  /// `index` is that of one of `devices()`.
  [[nodiscard]] virtual std::unique_ptr<Driver> open(unsigned index) const = 0;
};

// Each of these throws through `fail_unavailable` if its back end cannot run.
std::unique_ptr<Runtime> open_cpu_runtime();
std::unique_ptr<Runtime> open_cuda_runtime();
std::unique_ptr<Runtime> open_rocm_runtime();
std::unique_ptr<Runtime> open_xpu_runtime();
std::unique_ptr<Runtime> open_opencl_runtime();

/// How many devices the named back end has. It throws as `Device` does.
std::size_t count_devices(std::string_view backend);

/// "cpu", "cuda:1"
std::string label_of(Backend backend, unsigned index);
/// "cuda:1 (NVIDIA H100)"
std::string describe(const Owner& owner);
/// "DEVICE_MISMATCH: ...", unless `owner` is the driver's device.
std::optional<std::string> describe_mismatch(const Driver& driver, const Owner& owner);

/// Throws "NVIDIA_CUDA_UNAVAILABLE: REASON", or the like for another back end.
[[noreturn]] void fail_unavailable(Backend backend, std::string_view reason);
/// `room` is the most that could have been allocated, if the runtime tells.
[[noreturn]] void fail_for_device_memory(const Driver& driver, const std::string& object,
                                         std::uint64_t bytes, std::optional<std::uint64_t> room);

}  // namespace shardwise::device
