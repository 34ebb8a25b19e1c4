#include "shardwise/array.hpp"

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "array/array_impl.hpp"
#include "array/index.hpp"
#include "array/packed.hpp"
#include "array/strided.hpp"
#include "base/scheme.hpp"
#include "base/text.hpp"
#include "bindings.hpp"
#include "formats/open/opened_array.hpp"
#include "formats/open/raw.hpp"
#include "formats/place.hpp"
#include "shardwise/open.hpp"
#include "shardwise/views.hpp"
#include "verbs/deferred_checks.hpp"

namespace shardwise::python {
namespace {

OpenedArray open_sources(const std::vector<nb::bytes>& sources, OpenOptions options,
                         unsigned threads, bool progress) {
  std::vector<std::string> names = from_bytes(sources);
  const Work work(threads, progress);
  options.execution = work.execution();
  return {std::move(names), options};
}

Access access_of(const Array& array) { return array.impl().access(array.impl().all()); }

/// The files that a name, a glob or a range means, in order, for a format that Python reads.
nb::list files_of(const nb::bytes& source, bool allow_gaps) {
  const std::string name = from_bytes(source);
  std::vector<Location> files;
  {
    const Work work;
    Opener::attempt({.allow_gaps = allow_gaps, .execution = work.execution()}, [&](Opener& opener) {
      Choice choice;
      for (const Location& location : resolve_all(opener.places(), name))
        choose_raw(opener, location, choice);
      files = locations_of(choice.parts);
    });
  }
  nb::list paths;
  for (const Location& file : files) paths.append(to_bytes(file.path));
  return paths;
}

OpenedArray unpack_opened(const nb::bytes& packed, const std::optional<Array>& base,
                          unsigned threads) {
  const std::string message = from_bytes(packed);
  return OpenedArray::unpack(message, base, Work(threads).execution());
}

/// Runs a function of array/index.hpp, whose errors are Python's IndexError.
template <class Plan>
auto planned(const Plan& plan) {
  try {
    return plan();
  } catch (const Error& error) {
    raise_as("index", error.what());
  }
}

Slice to_slice(nb::handle slice) {
  Py_ssize_t start = 0;
  Py_ssize_t stop = 0;
  Py_ssize_t step = 0;
  if (PySlice_Unpack(slice.ptr(), &start, &stop, &step) == 0) return {start, stop, step};
  const nb::python_error error;
  if (error.matches(PyExc_ValueError)) fail("The step of a slice cannot be zero.");
  if (!error.matches(PyExc_TypeError)) throw nb::python_error(error);
  raise_as("type",
           fmt::format("The bounds of {} must be integers or None.", nb::repr(slice).c_str()));
}

std::pair<Array, Shape> index_array(const Array& array, const nb::tuple& key) {
  std::vector<IndexItem> items;
  for (const nb::handle item : key) {
    if (item.is_none()) {
      items.emplace_back(NewAxis{});
    } else if (item.ptr() == Py_Ellipsis) {
      items.emplace_back(Ellipsis{});
    } else if (nb::isinstance<nb::slice>(item)) {
      items.emplace_back(to_slice(item));
    } else if (std::int64_t number = 0; nb::try_cast(item, number)) {
      items.emplace_back(number);
    } else if (items.empty()) {
      raise_as("index", fmt::format("Row {} is out of range: the array has {} rows.",
                                    nb::repr(item).c_str(), array.spec().rows()));
    } else {
      raise_as("index", fmt::format("Index {} is out of range: the array has shape {}.",
                                    nb::repr(item).c_str(), format_shape(array.spec().shape)));
    }
  }
  auto [elements, shape] = planned([&] { return apply_index(array, items); });
  return {std::move(elements), std::move(shape)};
}

auto rows_of_slice(const nb::slice& slice, std::uint64_t length) {
  return to_numpy(rows_in_slice(to_slice(slice), length));
}

using SignedNumbers = nb::ndarray<const std::int64_t, nb::c_contig, nb::device::cpu>;

std::vector<std::uint64_t> numbered_rows(const SignedNumbers& numbers, std::uint64_t length) {
  return planned([&] { return rows_by_number({numbers.data(), numbers.size()}, length); });
}

auto rows_of_numbers(const SignedNumbers& numbers, std::uint64_t length) {
  return to_numpy(numbered_rows(numbers, length));
}

Array take_numbered(const Array& array, const SignedNumbers& numbers) {
  return take(array, numbered_rows(numbers, array.spec().rows()));
}

auto rows_of_mask(const nb::ndarray<const std::uint8_t, nb::c_contig, nb::device::cpu>& mask,
                  std::uint64_t length) {
  return to_numpy(planned([&] {
    return rows_in_mask({mask.data(), mask.size()}, mask.shape(0), length);
  }));
}

nb::tuple distinct_of(const RowNumbers& given) {
  auto [rows, positions] = distinct_rows({given.data(), given.size()});
  return nb::make_tuple(to_numpy(std::move(rows)), to_numpy(std::move(positions)));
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

OpenOptions with_layout(OpenOptions options, std::optional<std::int64_t> axis, bool stacks,
                        std::optional<std::string> raw, std::optional<Shape> row_shape,
                        std::optional<std::uint64_t> offset, bool mmap) {
  options.axis = axis;
  options.stack = stacks;
  options.raw = std::move(raw);
  options.row_shape = std::move(row_shape);
  options.offset = offset;
  options.mmap = mmap;
  return options;
}

Array view_memory(std::uintptr_t address, const std::string& type, Shape shape,
                  const std::vector<std::int64_t>& strides, nb::object owner) {
  // NOLINTNEXTLINE(performance-no-int-to-ptr): Python has no other way to pass an address
  return strided_view(reinterpret_cast<const void*>(address), type, std::move(shape), strides,
                      shared(std::move(owner)));
}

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
             finish_checks(array, {begin, end}, Work().execution());
           })
      .def("slice",
           [](const Array& array, std::uint64_t begin, std::uint64_t end) {
             return slice(array, {begin, end});
           })
      .def("strided", strided)
      .def("box", box)
      .def("transpose", transpose)
      .def("reshape", reshape)
      .def_prop_ro("wants_order",
                   [](const Array& array) { return access_of(array).latency.wants_order; })
      .def_prop_ro("needs_caller",
                   [](const Array& array) { return access_of(array).latency.needs_caller; })
      .def_prop_ro("batch_rows", [](const Array& array) { return access_of(array).batch_rows; })
      .def("index", index_array)
      .def("take_numbered", take_numbered)
      .def("take", [](const Array& array, const RowNumbers& rows) {
        return take(array, {rows.data(), rows.data() + rows.size()});
      });

  nb::class_<OpenOptions>(module, "OpenOptions")
      .def("__init__", make_options)
      .def("with_layout", with_layout)
      .def_ro("dtype", &OpenOptions::dtype)
      .def_ro("stored_as", &OpenOptions::stored_as)
      .def_ro("allow_gaps", &OpenOptions::allow_gaps)
      .def_ro("verify", &OpenOptions::verify)
      .def_ro("allow_overflow", &OpenOptions::allow_overflow)
      .def_ro("axis", &OpenOptions::axis)
      .def_ro("stack", &OpenOptions::stack)
      .def_prop_ro("is_for_plain_files", [](const OpenOptions& self) {
        return self.raw || self.row_shape || self.offset || self.mmap;
      });

  nb::class_<OpenedArray>(module, "OpenedArray")
      .def(nb::init<const Array&>())
      .def("array", [](const OpenedArray& self) { return self.array(); })
      .def("sources",
           [](const OpenedArray& self) {
             nb::list list;
             for (const std::string& source : self.sources()) list.append(to_bytes(source));
             return list;
           })
      .def_prop_ro("is_its_base", &OpenedArray::is_its_base)
      .def("with_options", &OpenedArray::with)
      .def("pack", [](const OpenedArray& self) { return to_bytes(self.pack()); })
      .def_static("unpack", unpack_opened)
      .def("require_spec", [](const OpenedArray& self, const DType& dtype, const Shape& shape) {
        self.require_spec({dtype, shape});
      });

  module.def("rows_in_slice", rows_of_slice);
  module.def("rows_by_number", rows_of_numbers);
  module.def("rows_in_mask", rows_of_mask);
  module.def("distinct_rows", distinct_of);
  module.def("open", open_sources);
  module.def("shown", [](const nb::bytes& source) { return to_bytes(shown(from_bytes(source))); });
  module.def("without_secrets",
             [](const nb::bytes& text) { return to_bytes(without_secrets(from_bytes(text))); });
  module.def("is_address", [](const nb::bytes& source) { return is_address(from_bytes(source)); });
  module.def("files_of", files_of);
  module.def("view", view_memory);
  module.def("concatenate", concatenate);
  module.def("stack", stack);

  bind_as<nb::ndarray<nb::ro, nb::device::cpu>>(module, "Tensor");
  bind_as<nb::ndarray<>>(module, "WritableTensor");
}

}  // namespace shardwise::python
