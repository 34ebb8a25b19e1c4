#include "shardwise/device.hpp"

#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>

#include <optional>
#include <string>

#include "bindings.hpp"
#include "work.hpp"

namespace shardwise::python {
namespace {

Device open_device(const std::string& name) {
  const Work work(1, false);
  return Device(name);
}

nb::object to_text_or_none(const std::optional<std::string>& text) {
  if (!text) return nb::none();
  return to_text(*text);
}

nb::list list_devices() {
  const auto backends = [] {
    const Work work(1, false);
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
    const Work work(1, false);
    return probe(device);
  }();
  return nb::make_tuple(report.owner, to_text_or_none(report.failure),
                        report.transfer_inclusive_seconds, report.result);
}

}  // namespace

void bind_device(nb::module_& module) {
  nb::class_<Device>(module, "Device")
      .def_static("open", open_device)
      .def_prop_ro("backend", [](const Device& self) { return backend_name(self.backend()); })
      .def_prop_ro("index", &Device::index)
      .def_prop_ro("label", &Device::label)
      .def_prop_ro("name", [](const Device& self) { return to_text(self.name()); });

  nb::class_<Owner>(module, "Owner")
      .def_prop_ro("backend", [](const Owner& self) { return backend_name(self.backend); })
      .def_prop_ro("name", [](const Owner& self) { return to_text(self.name); });

  module.def("devices", list_devices);
  module.def("probe", probe_device);
}

}  // namespace shardwise::python
