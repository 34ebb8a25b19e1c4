#include "shardwise/device_array.hpp"

#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/vector.h>

#include <cstdint>
#include <utility>
#include <vector>

#include "bindings.hpp"
#include "device/driver.hpp"
#include "work.hpp"

namespace shardwise::python {
namespace {

/// A DLPack consumer may let go from any thread, and after Python has shut down.
bool holds_gil() {
  if (Py_IsInitialized() == 0) return false;
  const PyThreadState* own = PyGILState_GetThisThreadState();
  return own != nullptr && own == _PyThreadState_UncheckedGet();
}

class FreedWithoutGil final : public device::Buffer {
 public:
  explicit FreedWithoutGil(DeviceArray array) : array_(std::move(array)) {}
  ~FreedWithoutGil() override {
    if (!holds_gil()) return;
    const Work work(1, false);
    const DeviceArray last = std::move(array_);
  }

  [[nodiscard]] void* handle() const override { return array_.handle(); }
  [[nodiscard]] Owner owner() const override { return array_.owner(); }

 private:
  DeviceArray array_;
};

Array read_back(const DeviceArray& array) {
  const Work work(1, false);  // It waits for the device.
  return array.array();
}

DeviceArray load_onto(const Array& array, const Device& device, unsigned threads, bool progress,
                      const std::optional<LoadSettings>& settings) {
  return freed_without_gil(load(array, device, Work(threads, progress, settings).execution()));
}

void load_at(const Array& array, const Device& device, std::uintptr_t address, unsigned threads,
             bool progress, const std::optional<LoadSettings>& settings) {
  // NOLINTNEXTLINE(performance-no-int-to-ptr): Python has no other way to pass an address
  load_into(array, device, reinterpret_cast<void*>(address), array.spec().bytes(),
            Work(threads, progress, settings).execution());
}

auto load_tile_pairs(const Array& array, const std::vector<Device>& devices, unsigned threads,
                     bool progress) {
  const Work work(threads, progress);
  std::vector<std::pair<std::uint64_t, DeviceArray>> pairs;
  pairs.reserve(devices.size());
  for (auto& tile : load_tiles(array, devices, work.execution())) {
    pairs.emplace_back(tile.first_row, freed_without_gil(std::move(tile.array)));
  }
  return pairs;
}

}  // namespace

DeviceArray freed_without_gil(DeviceArray array) {
  if (array.device().backend() == Backend::cpu) return array;
  return {array.spec(), array.device(), std::make_shared<FreedWithoutGil>(array)};
}

void bind_device_array(nb::module_& module) {
  nb::class_<DeviceArray>(module, "DeviceArray")
      .def_prop_ro("dtype", [](const DeviceArray& self) { return self.spec().dtype; })
      .def_prop_ro("shape", [](const DeviceArray& self) { return self.spec().shape; })
      .def_prop_ro("device", [](const DeviceArray& self) { return self.device(); })
      .def_prop_ro(
          "address",
          [](const DeviceArray& self) { return reinterpret_cast<std::uintptr_t>(self.handle()); })
      .def("owner", &DeviceArray::owner)
      .def("array", read_back);

  module.def("load_onto", load_onto, nb::arg("array"), nb::arg("device"), nb::arg("threads"),
             nb::arg("progress"), nb::arg("settings").none() = nb::none());
  module.def("load_at", load_at, nb::arg("array"), nb::arg("device"), nb::arg("at"),
             nb::arg("threads"), nb::arg("progress"), nb::arg("settings").none() = nb::none());
  module.def("load_tiles", load_tile_pairs);
}

}  // namespace shardwise::python
