#include "shardwise/device.hpp"

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "bindings.hpp"
#include "device/driver.hpp"
#include "device/resources.hpp"
#include "shardwise/device_array.hpp"
#include "shardwise/error.hpp"

namespace shardwise::python {
namespace {

nb::object to_text_or_none(const std::optional<std::string>& text) {
  if (!text) return nb::none();
  return to_text(*text);
}

nb::list list_devices() {
  const auto backends = [] {
    const Work work;
    return devices();
  }();
  nb::list list;
  for (const auto& [backend, found, reason] : backends) {
    nb::list described;
    for (const auto& [index, name, memory, has_float64, is_cpu] : found) {
      described.append(nb::make_tuple(index, to_text(name), memory, has_float64, is_cpu));
    }
    list.append(nb::make_tuple(backend_name(backend), to_text_or_none(reason), described));
  }
  return list;
}

nb::tuple probe_device(const Device& device) {
  const ProbeReport report = [&] {
    const Work work;
    return probe(device);
  }();
  return nb::make_tuple(report.owner, to_text_or_none(report.failure),
                        report.transfer_inclusive_seconds, report.result);
}

int raise_again(void* exception) {
  const nb::object raised = nb::steal(static_cast<PyObject*>(exception));
  PyErr_SetObject(raised.type().ptr(), raised.ptr());
  return -1;
}

/// Frees the memory that the device keeps, if it is worth a wait and the wait is allowed.
void release_kept_memory(const Device& device) noexcept {
  // A DLPack consumer may let go from any thread, and after Python has shut down.
  if (Py_IsInitialized() == 0 || PyGILState_GetThisThreadState() == nullptr) return;
  try {
    if (!device.driver()->keeps_much_memory()) return;
  } catch (const Error&) {
    return;  // This is a forked child.
  }
  const PyGILState_STATE state = taking_gil(PyGILState_Ensure);
  try {
    const nb::error_scope pending;
    if (nb::module_::import_("shardwise._backends")
            .attr("may_wait_for_device")()
            .is(nb::bool_(true))) {
      const Work work;
      device.release_memory();
    }
  } catch (nb::python_error& error) {
    // The memory stays until the next load. A signal's handler may have asked Python to stop.
    if (error.matches(PyExc_Exception)) {
      error.discard_as_unraisable("dropping a shardwise.DeviceArray");
    } else {
      Py_AddPendingCall(raise_again, error.value().inc_ref().ptr());
    }
  }
  PyGILState_Release(state);
}

class ReleasedOnDrop final : public device::Buffer {
 public:
  explicit ReleasedOnDrop(DeviceArray array) : array_(std::move(array)) {}
  ~ReleasedOnDrop() override {
    const Device device = DeviceArray(std::move(array_)).device();
    release_kept_memory(device);
  }

  [[nodiscard]] void* handle() const override { return array_.handle(); }
  [[nodiscard]] Owner owner() const override { return array_.owner(); }

 private:
  DeviceArray array_;
};

DeviceArray load_onto(const Array& array, const Device& device, unsigned threads, bool progress,
                      const std::optional<LoadSettings>& settings) {
  return released_on_drop(load(array, device, Work(threads, progress, settings).execution()));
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
    pairs.emplace_back(tile.first_row, released_on_drop(std::move(tile.array)));
  }
  return pairs;
}

}  // namespace

DeviceArray released_on_drop(DeviceArray array) {
  if (array.device().backend() == Backend::cpu) return array;
  return {array.spec(), array.device(), std::make_shared<ReleasedOnDrop>(array)};
}

void bind_device(nb::module_& module) {
  using device::Tuning;
  nb::class_<Tuning>(module, "Tuning")
      .def_rw("staging_bytes", &Tuning::staging_bytes)
      .def_rw("lanes_per_worker", &Tuning::lanes_per_worker)
      .def_rw("most_workers", &Tuning::most_workers)
      .def_rw("groups_per_multiprocessor", &Tuning::groups_per_multiprocessor);

  nb::class_<Device>(module, "Device")
      .def_prop_rw("tuning", device::tuning_of, device::retune)
      .def_static(
          "open", [](const std::string& name) { return Device(name); }, WithoutGil())
      .def_prop_ro("backend", [](const Device& self) { return backend_name(self.backend()); })
      .def_prop_ro("index", &Device::index)
      .def_prop_ro("label", &Device::label)
      .def_prop_ro("name", [](const Device& self) { return to_text(self.name()); });

  nb::class_<Owner>(module, "Owner")
      .def_prop_ro("backend", [](const Owner& self) { return backend_name(self.backend); })
      .def_prop_ro("name", [](const Owner& self) { return to_text(self.name); });

  module.def("devices", list_devices);
  module.def("probe", probe_device);

  nb::class_<DeviceArray>(module, "DeviceArray")
      .def_prop_ro("dtype", [](const DeviceArray& self) { return self.spec().dtype; })
      .def_prop_ro("shape", [](const DeviceArray& self) { return self.spec().shape; })
      .def_prop_ro("device", [](const DeviceArray& self) { return self.device(); })
      .def_prop_ro(
          "address",
          [](const DeviceArray& self) { return reinterpret_cast<std::uintptr_t>(self.handle()); })
      .def("owner", &DeviceArray::owner)
      .def("array", &DeviceArray::array, WithoutGil());

  module.def("load_onto", load_onto);
  module.def("load_at", load_at);
  module.def("load_tiles", load_tile_pairs);
}

}  // namespace shardwise::python
