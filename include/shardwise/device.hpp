#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

// A named back end runs or refuses. Nothing ever falls back to the CPU.

namespace shardwise {

enum class Backend : std::uint8_t { cpu, cuda, rocm, xpu, opencl };

std::string_view backend_name(Backend backend);

namespace device {
class Driver;
}

/// An open device. It is cheap to copy and safe to use from any thread. Except for the CPU, it
/// throws if it is used after a fork.
class Device {
 public:
  /// The CPU.
  Device();
  /// "NAME" or "NAME:INDEX"; case and surrounding spaces are ignored. With no index, it is this
  /// thread's current CUDA or HIP device, or else the first. An unknown name is an `invalid` error,
  /// and a back end that cannot run a `backend_unavailable` one.
  explicit Device(std::string_view name);
  explicit Device(std::shared_ptr<device::Driver> driver) : driver_(std::move(driver)) {}

  [[nodiscard]] Backend backend() const;
  [[nodiscard]] unsigned index() const;
  /// "cpu", "cuda:1"
  [[nodiscard]] std::string label() const;
  /// What the runtime calls it, such as "NVIDIA H100 80GB HBM3".
  [[nodiscard]] std::string name() const;

  /// On cuda and rocm, freeing memory must wait for all of the device's work. So an array that is
  /// destroyed keeps its memory until a later load needs it, or until this is called.
  void release_memory() const;

  /// For the library's own use.
  [[nodiscard]] const std::shared_ptr<device::Driver>& driver() const;

 private:
  std::shared_ptr<device::Driver> driver_;
};

struct DeviceInfo {
  unsigned index = 0;
  std::string name;
  std::uint64_t memory = 0;  ///< In bytes.
  bool has_float64 = false;
  /// OpenCL can run on the host's own processor.
  bool is_cpu = false;
};

struct BackendInfo {
  Backend backend;
  std::vector<DeviceInfo> devices{};
  /// Why there are none.
  std::optional<std::string> reason{};
};

/// Every back end, with what it finds or why it is unavailable.
std::vector<BackendInfo> devices();

/// What a runtime says owns some memory. It is asked, never inferred from a request.
struct Owner {
  Backend backend = Backend::cpu;
  unsigned index = 0;
  std::string name;
};

struct ProbeReport {
  Owner owner;
  /// Empty if the probe passed. Otherwise it begins with DEVICE_MISMATCH or CPU_PARITY_FAILED.
  std::optional<std::string> failure{};
  double transfer_inclusive_seconds = 0;
  std::uint64_t result = 0;
};

/// Proves that a device works: on the CPU, by the sum of the squares below 100,000; elsewhere, by
/// 2x + 1 over 262,144 float32 values, copied there and back and compared exactly.
ProbeReport probe(const Device& device);

}  // namespace shardwise
