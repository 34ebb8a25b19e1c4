#include "shardwise/ranks.hpp"

#include <nanobind/ndarray.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include <cstdint>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "bindings.hpp"
#include "ranks/launcher.hpp"
#include "work.hpp"

namespace shardwise::python {
namespace {

void check_communicator(std::int64_t handle) {
  const Work work(1, false);
  Ranks::from_communicator(handle);
}

// One call from start to end, so that the duplicate of the communicator is freed on all ranks at
// the same point, and not whenever each one's garbage is collected.
std::pair<std::uint64_t, DeviceArray> load_own_tile(std::int64_t handle,
                                                    const std::vector<nb::bytes>& sources,
                                                    OpenOptions options, unsigned threads,
                                                    const std::string& backend) {
  const std::vector<std::string> names = from_bytes(sources);

  const Work work(threads, false);
  options.execution = work.execution();
  const Ranks ranks = Ranks::from_communicator(handle);
  DeviceTile tile = load_tile(names, ranks, options, ranks.device(backend));
  return {tile.first_row, freed_without_gil(std::move(tile.array))};
}

std::optional<std::pair<std::uint64_t, std::uint64_t>> rank_and_size_of_launch() {
  const auto launch = ranks::launch();
  if (!launch) return std::nullopt;
  return std::pair{launch->rank, launch->size};
}

auto host_bytes(nb::pointer_and_handle<DeviceArray> array) {
  return nb::ndarray<nb::numpy, std::uint8_t, nb::ndim<1>>(array.p->handle(),
                                                           {array.p->spec().bytes()}, array.h);
}

}  // namespace

void bind_ranks(nb::module_& module) {
  module.def("launch", rank_and_size_of_launch);
  module.def("check_communicator", check_communicator);
  module.def("load_tile", load_own_tile);
  module.def("host_bytes", host_bytes);
}

}  // namespace shardwise::python
