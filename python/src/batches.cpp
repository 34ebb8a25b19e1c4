#include "shardwise/batches.hpp"

#include <cstdint>
#include <optional>
#include <utility>
#include <vector>

#include "bindings.hpp"
#include "shardwise/views.hpp"
#include "verbs/batches/schedule.hpp"

namespace shardwise::python {
namespace {

/// The reader's thread may be waiting for the GIL, so it must be stopped without it.
struct ReaderForPython {
  explicit ReaderForPython(const Batches& batches) : reader(batches) {}
  ReaderForPython(const ReaderForPython&) = delete;
  ReaderForPython& operator=(const ReaderForPython&) = delete;
  ~ReaderForPython() { stop(); }

  void stop() {
    const Work work;
    reader.stop();
  }

  /// Each array's shape and memory.
  nb::list read(std::uint64_t index, bool ahead, unsigned threads) {
    const std::vector<LoadedArray> batch = reader.read(index, ahead, Work(threads).execution());
    nb::list arrays;
    for (const auto& [spec, data] : batch)
      arrays.append(nb::make_tuple(spec.shape, Memory{data, spec.bytes(), false}));
    return arrays;
  }

  /// Only the caller uses the device, since another thread could break its capture of a graph.
  std::vector<DeviceArray> read_onto(const Device& device, std::uint64_t index, bool ahead,
                                     unsigned threads) {
    const Work work(threads);
    std::vector<DeviceArray> arrays;
    for (const auto& [spec, data] : reader.read(index, ahead, work.execution()))
      arrays.push_back(load(view(data.get(), spec, data), device, work.execution()));
    return arrays;
  }

  BatchReader reader;
};

}  // namespace

void bind_batches(nb::module_& module) {
  using Number = std::uint64_t;
  nb::class_<Schedule>(module, "Schedule")
      .def(nb::init<std::optional<Number>, Number, Number, Number>())
      .def("steps_left",
           [](const Schedule& self, Number ranks) { return self.steps_left(0, ranks); })
      .def("first_sample", [](const Schedule& self, Number index, Number rank, Number ranks) {
        return self.batch(self.position + index, rank, ranks).begin;
      });

  using Maybe = std::optional<Number>;
  nb::class_<BatchOptions>(module, "BatchOptions")
      .def(nb::init<Number, Maybe, Maybe, std::vector<double>, std::vector<Number>, Number, bool,
                    Maybe, bool, Number, Number, Number, Number>());

  nb::class_<Batches>(module, "Batches")
      .def(nb::init<const std::vector<ArraySet>&, const BatchOptions&>())
      .def_prop_ro("size", &Batches::size)
      .def("drawn", &Batches::drawn);

  nb::class_<ReaderForPython>(module, "BatchReader", nb::is_weak_referenceable())
      .def(nb::init<const Batches&>())
      .def("read", &ReaderForPython::read)
      .def("read_onto",
           [](ReaderForPython& self, const Device& device, Number index, bool ahead,
              unsigned threads) {
             std::vector<DeviceArray> arrays = self.read_onto(device, index, ahead, threads);
             for (DeviceArray& array : arrays) array = released_on_drop(std::move(array));
             return arrays;
           })
      .def("stop", &ReaderForPython::stop);
}

}  // namespace shardwise::python
