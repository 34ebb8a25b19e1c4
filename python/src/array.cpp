#include "shardwise/array.hpp"

#include <nanobind/ndarray.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "array/array_impl.hpp"
#include "array/packed.hpp"
#include "array/strided.hpp"
#include "base/scheme.hpp"
#include "bindings.hpp"
#include "formats/place.hpp"
#include "shardwise/open.hpp"
#include "shardwise/views.hpp"
#include "verbs/deferred_checks.hpp"
#include "work.hpp"

namespace shardwise::python {
namespace {

using RowNumbers = nb::ndarray<const std::uint64_t, nb::ndim<1>, nb::c_contig, nb::device::cpu>;

Array open_sources(const std::vector<nb::bytes>& sources, OpenOptions options, unsigned threads,
                   bool progress) {
  const std::vector<std::string> names = from_bytes(sources);

  const Work work(threads, progress);
  options.execution = work.execution();
  return open_all(names, options);
}

void make_options(OpenOptions* self, const std::optional<DType>& dtype,
                  const std::optional<DType>& stored_as, bool allow_gaps, bool verify,
                  bool allow_overflow) {
  new (self) OpenOptions{.dtype = dtype,
                         .stored_as = stored_as,
                         .allow_gaps = allow_gaps,
                         .verify = verify,
                         .allow_overflow = allow_overflow};
}

// Python objects hold the last reference to every Array, so `owner` is dropped with the GIL held.
Array view_memory(std::uintptr_t address, const std::string& type, Shape shape,
                  const std::vector<std::int64_t>& strides, nb::object owner) {
  // NOLINTNEXTLINE(performance-no-int-to-ptr): Python has no other way to pass an address
  return strided_view(reinterpret_cast<const void*>(address), type, std::move(shape), strides,
                      std::make_shared<nb::object>(std::move(owner)));
}

}  // namespace

nb::list to_list(const std::vector<ShardInfo>& shards) {
  nb::list list;
  for (const auto& shard : shards) list.append(nb::make_tuple(to_bytes(shard.name), shard.rows));
  return list;
}

void bind_array(nb::module_& module) {
  nb::class_<DType>(module, "DType")
      .def_static("parse", [](const std::string& text) { return DType::parse(text); })
      .def_prop_ro("name", &DType::name)
      .def_prop_ro("itemsize", &DType::itemsize);

  nb::class_<Array>(module, "Array")
      .def_prop_ro("dtype", [](const Array& array) { return array.spec().dtype; })
      .def_prop_ro("shape", [](const Array& array) { return array.spec().shape; })
      .def("shards", [](const Array& array) { return to_list(array.shards()); })
      .def("pack",
           [](const Array& array, std::uint64_t first_row, std::uint64_t end_row) {
             if (first_row > end_row || end_row > array.spec().rows())
               fail("rows are out of range.");
             const std::uint64_t width = array.impl().row_elements();
             Packer out;
             array.impl().pack(out, {first_row * width, end_row * width});
             return to_bytes(out.take());
           })
      .def_static("unpack",
                  [](const nb::bytes& packed) {
                    Unpacker in({packed.c_str(), packed.size()});
                    return unpack_array(in);
                  })
      .def("cast",
           [](const Array& array, const DType& dtype, bool allow_overflow) {
             return cast(array, dtype, allow_overflow ? Overflow::allow : Overflow::refuse);
           })
      .def("finish_checks",
           [](const Array& array, std::uint64_t begin, std::uint64_t end) {
             finish_checks(array, {begin, end}, Work(1, false).execution());
           })
      .def("slice",
           [](const Array& array, std::uint64_t begin, std::uint64_t end) {
             return slice(array, {begin, end});
           })
      .def("strided", strided)
      .def("take", [](const Array& array, const RowNumbers& rows) {
        return take(array, {rows.data(), rows.data() + rows.size()});
      });

  nb::class_<OpenOptions>(module, "OpenOptions")
      .def("__init__", make_options, nb::arg("dtype").none(), nb::arg("stored_as").none(),
           nb::arg("allow_gaps"), nb::arg("verify"), nb::arg("allow_overflow"));

  module.def("open", open_sources);
  module.def("shown", [](const nb::bytes& source) { return to_bytes(shown(from_bytes(source))); });
  module.def("without_secrets",
             [](const nb::bytes& text) { return to_bytes(without_secrets(from_bytes(text))); });
  module.def("is_address", [](const nb::bytes& source) { return is_address(from_bytes(source)); });
  module.def("view", view_memory);
}

}  // namespace shardwise::python
