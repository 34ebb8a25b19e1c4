// Sets, and the verbs on them. To `save` and `digest`, an array is a set of one.

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "array/set_remarks.hpp"
#include "bindings.hpp"
#include "formats/open/dataset.hpp"
#include "formats/open/opened_array.hpp"
#include "shardwise/array_set.hpp"
#include "shardwise/digest.hpp"
#include "shardwise/load.hpp"
#include "shardwise/save.hpp"
#include "verbs/compare/arrays.hpp"
#include "verbs/digester.hpp"
#include "verbs/set_writer.hpp"

namespace shardwise::python {
namespace {

using Texts = std::vector<nb::bytes>;

nb::object to_name(std::string_view name) {
  return nb::steal(
      PyUnicode_DecodeUTF8(name.data(), static_cast<Py_ssize_t>(name.size()), "surrogateescape"));
}

nb::list to_paths(const std::vector<std::string>& paths) {
  nb::list list;
  for (const std::string& path : paths) list.append(to_bytes(path));
  return list;
}

nb::dict to_dict(const std::vector<LeftOut>& left_out) {
  nb::dict reasons;
  for (const auto& [name, reason] : left_out) reasons[to_name(name)] = to_text(reason);
  return reasons;
}

void make_selection(Selection* self, const Texts& only, const Texts& ignore,
                    const Named<nb::bytes>& rename, const Texts& swapped,
                    const Named<std::optional<DType>>& dtype, bool allow_overflow) {
  new (self) Selection{from_bytes(only),    from_bytes(ignore), {},
                       from_bytes(swapped), from_named(dtype),  allow_overflow};
  for (const auto& [expression, text] : rename)
    self->rename.emplace_back(from_bytes(expression), from_bytes(text));
}

ArraySet set_of_named(const Named<Array>& arrays, const nb::bytes& label,
                      const Named<nb::bytes>& skipped) {
  SetRemarks remarks;
  for (const auto& [name, reason] : skipped)
    remarks.left_out.push_back({from_bytes(name), from_bytes(reason)});
  return ArraySet(from_named(arrays), from_bytes(label)).with_remarks(std::move(remarks));
}

ArraySet set_of_sources(const Texts& sources, OpenOptions options, bool prefers_array,
                        unsigned threads, bool progress) {
  const auto names = from_bytes(sources);
  const Work work(threads, progress);
  options.execution = work.execution();
  return prefers_array ? open_array_or_set(names, options) : open_set_of_all(names, options);
}

/// Each array is opened now, and only once.
ArraySet opened_now(const ArraySet& set, unsigned threads) {
  auto arrays = std::make_shared<const std::vector<Array>>(set.arrays(Work(threads).execution()));
  if (!set.is_named()) return set;
  const auto open = [arrays](std::size_t i, const Task& /*task*/) { return (*arrays)[i]; };
  return ArraySet(set.names(), open, set.label()).with_remarks(set.remarks());
}

ArraySet part_of_set(const ArraySet& set, std::size_t begin, std::size_t end) {
  if (begin > end || end > set.names().size()) fail("arrays are out of range.");
  const auto names = std::span(set.names()).subspan(begin, end - begin);
  std::vector<std::pair<std::string, Array>> arrays;
  for (const std::string& name : names) arrays.emplace_back(name, set.at(begin + arrays.size()));
  return {std::move(arrays), set.label()};
}

int export_memory(PyObject* self, Py_buffer* view, int flags) {
  const Memory& memory = *nb::inst_ptr<Memory>(self);
  return PyBuffer_FillInfo(view, self, memory.data.get(), static_cast<Py_ssize_t>(memory.size),
                           memory.is_read_only ? 1 : 0, flags);
}

/// Two lists: each array's shape and type's name, and its memory. Equal arrays share the first,
/// since a new tuple for each of many thousands would set off Python's garbage collector.
nb::tuple to_lists(const std::vector<LoadedArray>& arrays, bool is_read_only) {
  nb::list specs;
  nb::list memories;
  std::map<std::pair<Shape, std::string>, nb::object> known;
  for (const auto& [spec, data] : arrays) {
    auto& [key, shared] = *known.try_emplace({spec.shape, spec.dtype.name()}).first;
    if (!shared.is_valid()) shared = nb::cast(key);
    specs.append(shared);
    memories.append(Memory{data, spec.bytes(), is_read_only});
  }
  return nb::make_tuple(specs, memories);
}

// In these, the GIL is back by the end of the statement that makes the temporary Work.

nb::tuple load_members(const ArraySet& set, unsigned threads, bool progress) {
  const auto loaded = load(set, Work(threads, progress).execution());
  return to_lists(loaded, false);
}

nb::tuple map_members(const ArraySet& set, bool is_read_only, unsigned threads) {
  const auto mapped = map(set, Work(threads).execution());
  return to_lists(mapped, is_read_only);
}

std::vector<DeviceArray> load_members_onto(const ArraySet& set, const Device& device,
                                           unsigned threads, bool progress) {
  auto loaded = load(set, device, Work(threads, progress).execution());
  for (DeviceArray& array : loaded) array = released_on_drop(array);
  return loaded;
}

void load_members_at(const ArraySet& set, const Device& device,
                     const std::vector<std::uintptr_t>& addresses, unsigned threads,
                     bool progress) {
  std::vector<std::span<std::byte>> out;
  out.reserve(addresses.size());
  for (const std::uintptr_t address : addresses) {
    // NOLINTNEXTLINE(performance-no-int-to-ptr): Python has no other way to pass an address
    out.emplace_back(reinterpret_cast<std::byte*>(address), set.at(out.size()).spec().bytes());
  }
  load_into(set, device, out, Work(threads, progress).execution());
}

/// `data` is a set, or a function that gives each name and array in turn, and then None.
nb::tuple save_data(const nb::object& data, const nb::bytes& target,
                    std::optional<std::uint64_t> num_shards,
                    std::optional<std::uint64_t> shard_bytes, bool overwrite, unsigned threads,
                    bool progress) {
  const std::string path = from_bytes(target);
  const ArraySet* set = nb::isinstance<ArraySet>(data) ? nb::inst_ptr<ArraySet>(data) : nullptr;
  // An array may own Python objects, so its last reference must go while the GIL is held.
  nb::object latest;
  const NextArray next = [&]() -> std::optional<std::pair<std::string, Array>> {
    const nb::gil_scoped_acquire gil;
    latest = nb::none();
    latest = data();
    if (latest.is_none()) return std::nullopt;
    const auto [name, array] = nb::cast<std::pair<nb::bytes, Array>>(latest);
    return std::pair(from_bytes(name), array);
  };
  const SaveReport report = [&] {
    const Work work(threads, progress);
    const SaveOptions options{num_shards, overwrite, work.execution(), shard_bytes};
    return set != nullptr ? save(*set, path, options) : save(next, path, options);
  }();
  if (PyErr_CheckSignals() != 0) {
    if (PyErr_ExceptionMatches(PyExc_KeyboardInterrupt) != 0) {
      PyErr_SetString(PyExc_KeyboardInterrupt,
                      "The save had been committed, so the folder holds the new data.");
    }
    throw nb::python_error();
  }
  return nb::make_tuple(to_list(report.shards), report.digest, to_paths(report.hidden),
                        to_dict(report.left_out), to_paths(report.copied));
}

std::string digest_data(const ArraySet& set, unsigned threads, bool progress) {
  return digest(set, Work(threads, progress).execution()).digest;
}

std::string digest_of_digests(const Named<std::string>& digests) {
  if (digests.empty()) fail("the pairs hold no arrays.");
  std::vector<ArrayInfo> arrays;
  for (auto& [name, own] : from_named(digests))
    arrays.push_back({std::move(name), {Scalar::boolean, {}}, std::move(own)});
  return digest_of_set(arrays);
}

bool are_identical(const Array& a, const Array& b, unsigned threads) {
  const Work work(threads);
  return compare_arrays(
             a, b, {.tolerance = {.exact = true, .equal_nan = true}, .execution = work.execution()})
      .passed;
}

}  // namespace

void bind_sets(nb::module_& module) {
  nb::class_<Selection>(module, "Selection").def("__init__", make_selection);

  nb::class_<ArraySet>(module, "ArraySet")
      .def_static("of_one",
                  [](const Array& array, const nb::bytes& label) {
                    return ArraySet(array, from_bytes(label));
                  })
      .def_static("of_named", set_of_named)
      .def_static("open", set_of_sources)
      .def("select",
           [](const ArraySet& set, const Selection& chosen) { return select(set, chosen); })
      .def("opened", opened_now)
      .def("part", part_of_set)
      .def("at", [](const ArraySet& set, std::size_t position) { return set.at(position); })
      .def("type_names",
           [](const ArraySet& set) {
             std::set<std::string> names;
             for (std::size_t i = 0; i < set.names().size(); ++i)
               names.insert(set.at(i).spec().dtype.name());
             return std::vector(names.begin(), names.end());
           })
      .def("skipped", [](const ArraySet& set) { return to_dict(set.left_out()); })
      .def("names", [](const ArraySet& set) {
        nb::list names;
        for (const std::string& name : set.names()) names.append(to_name(name));
        return names;
      });

  static const PyType_Slot slots[] = {{Py_bf_getbuffer, reinterpret_cast<void*>(export_memory)},
                                      {0, nullptr}};
  const nb::class_<Memory> memory(module, "Memory", nb::type_slots(slots));

  module.def("load_set", load_members);
  module.def("map_set", map_members);
  module.def("load_set_onto", load_members_onto);
  module.def("load_set_at", load_members_at);
  module.def("save", save_data);
  module.def("digest", digest_data);
  module.def("digest_of_digests", digest_of_digests);
  module.def("pack_for_this_build",
             [](const Array& array) { return to_bytes(pack_for_this_build(array)); });
  module.def("unpack_if_this_build",
             [](const nb::bytes& packed) { return unpack_if_this_build(from_bytes(packed)); });
  module.def("are_identical", are_identical);
  module.def("names_an_archive",
             [](const nb::bytes& path) { return names_an_archive(from_bytes(path)); });
}

}  // namespace shardwise::python
