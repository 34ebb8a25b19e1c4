#include <nanobind/ndarray.h>
#include <nanobind/stl/vector.h>

#include <cstdint>
#include <vector>

#include "bindings.hpp"

namespace shardwise::python {
namespace {

/// What a DLPack producer exported, kept alive. NumPy's own importer refuses bfloat16 and float8.
struct Tensor {
  nb::ndarray<nb::ro, nb::device::cpu> exported;

  [[nodiscard]] std::vector<std::int64_t> per_axis(const std::int64_t* values) const {
    return {values, values + exported.ndim()};
  }
};

}  // namespace

void bind_tensor(nb::module_& module) {
  nb::class_<Tensor>(module, "Tensor")
      .def(nb::init<decltype(Tensor::exported)>())
      .def_prop_ro(
          "address",
          [](const Tensor& self) { return reinterpret_cast<std::uintptr_t>(self.exported.data()); })
      .def_prop_ro("type",
                   [](const Tensor& self) {
                     const auto type = self.exported.dtype();
                     return nb::make_tuple(type.code, type.bits, type.lanes);
                   })
      .def_prop_ro("shape",
                   [](const Tensor& self) { return self.per_axis(self.exported.shape_ptr()); })
      .def_prop_ro("strides",
                   [](const Tensor& self) { return self.per_axis(self.exported.stride_ptr()); });
}

}  // namespace shardwise::python
