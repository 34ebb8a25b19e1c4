#include <nanobind/ndarray.h>
#include <nanobind/stl/vector.h>

#include <cstdint>
#include <vector>

#include "bindings.hpp"

namespace shardwise::python {
namespace {

/// What a DLPack producer exported, kept alive. NumPy's own importer refuses bfloat16 and float8.
template <class Exported>
struct Tensor {
  Exported exported;

  [[nodiscard]] std::vector<std::int64_t> per_axis(const std::int64_t* values) const {
    return {values, values + exported.ndim()};
  }
};

template <class Exported>
void bind_as(nb::module_& module, const char* name) {
  using Bound = Tensor<Exported>;
  nb::class_<Bound>(module, name)
      .def(nb::init<Exported>())
      .def_prop_ro(
          "address",
          [](const Bound& self) { return reinterpret_cast<std::uintptr_t>(self.exported.data()); })
      .def_prop_ro("type",
                   [](const Bound& self) {
                     const auto type = self.exported.dtype();
                     return nb::make_tuple(type.code, type.bits, type.lanes);
                   })
      .def_prop_ro("shape",
                   [](const Bound& self) { return self.per_axis(self.exported.shape_ptr()); })
      .def_prop_ro("strides",
                   [](const Bound& self) { return self.per_axis(self.exported.stride_ptr()); });
}

}  // namespace

void bind_tensor(nb::module_& module) {
  bind_as<nb::ndarray<nb::ro, nb::device::cpu>>(module, "Tensor");
  bind_as<nb::ndarray<>>(module, "WritableTensor");
}

}  // namespace shardwise::python
