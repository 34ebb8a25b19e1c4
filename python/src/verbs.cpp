#include <nanobind/ndarray.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <type_traits>

#include "base/fail.hpp"
#include "bindings.hpp"
#include "formats/settings_file.hpp"
#include "shardwise/digest.hpp"
#include "shardwise/load.hpp"
#include "shardwise/save.hpp"
#include "work.hpp"

namespace shardwise::python {
namespace {

using Destination = nb::ndarray<std::uint8_t, nb::ndim<1>, nb::c_contig, nb::device::cpu>;

/// A NumPy array of the bytes, which shares in owning them, and is read-only if they are const.
template <class Byte>
auto to_numpy(const Contiguous<Byte>& array) {
  using Share = std::shared_ptr<Byte>;
  using Element = std::conditional_t<std::is_const_v<Byte>, const std::uint8_t, std::uint8_t>;
  const nb::capsule owner(new Share(array.data),
                          [](void* share) noexcept { delete static_cast<Share*>(share); });
  return nb::ndarray<nb::numpy, Element>(array.data.get(), {array.spec.bytes()}, owner);
}

// In these, the GIL is back by the end of the statement that makes the temporary Work.

auto load_bytes(const Array& array, unsigned threads, bool progress,
                const std::optional<LoadSettings>& settings) {
  const LoadedArray loaded = load(array, Work(threads, progress, settings).execution());
  return to_numpy(loaded);
}

auto map_bytes(const Array& array, unsigned threads, bool progress,
               const std::optional<LoadSettings>& settings) {
  const MappedArray mapped = map(array, Work(threads, progress, settings).execution());
  return to_numpy(mapped);
}

void load_bytes_into(const Array& array, const Destination& out, unsigned threads, bool progress,
                     const std::optional<LoadSettings>& settings) {
  load_into(array, std::as_writable_bytes(std::span(out.data(), out.size())),
            Work(threads, progress, settings).execution());
}

nb::tuple save_array(const Array& array, const nb::bytes& folder,
                     std::optional<std::uint64_t> num_shards, bool overwrite, unsigned threads,
                     bool progress) {
  const std::string path = from_bytes(folder);
  const SaveReport report = save(array, path,
                                 {.num_shards = num_shards,
                                  .overwrite = overwrite,
                                  .execution = Work(threads, progress).execution()});
  if (PyErr_CheckSignals() != 0) {
    if (PyErr_ExceptionMatches(PyExc_KeyboardInterrupt) != 0) {
      PyErr_SetString(PyExc_KeyboardInterrupt,
                      "The save had been committed, so the folder holds the new data.");
    }
    throw nb::python_error();
  }
  nb::list hidden;
  for (const std::string& name : report.hidden) hidden.append(to_bytes(name));
  return nb::make_tuple(to_list(report.shards), report.digest, hidden);
}

std::string digest_array(const Array& array, unsigned threads, bool progress) {
  return digest(array, Work(threads, progress).execution());
}

LoadSettings settings_in_file(const nb::bytes& path) {
  return read_load_settings(from_bytes(path));
}

LoadSettings settings_in_json(const std::string& text) {
  try {
    return parse_settings(Json::parse(text));
  } catch (const Error& error) {
    fail("settings is not valid: {}", error.what());
  }
}

}  // namespace

void bind_verbs(nb::module_& module) {
  nb::class_<LoadSettings>(module, "LoadSettings").def_ro("threads", &LoadSettings::threads);
  module.def("settings_in_file", settings_in_file);
  module.def("settings_in_json", settings_in_json);
  module.def("load", load_bytes, nb::arg("array"), nb::arg("threads"), nb::arg("progress"),
             nb::arg("settings").none() = nb::none());
  module.def("map", map_bytes, nb::arg("array"), nb::arg("threads"), nb::arg("progress"),
             nb::arg("settings").none() = nb::none());
  // A converted `out` would be a copy, and the caller's memory would stay as it was.
  module.def("load_into", load_bytes_into, nb::arg("array"), nb::arg("out").noconvert(),
             nb::arg("threads"), nb::arg("progress"), nb::arg("settings").none() = nb::none());
  module.def("save", save_array, nb::arg("array"), nb::arg("folder"), nb::arg("num_shards").none(),
             nb::arg("overwrite"), nb::arg("threads"), nb::arg("progress"));
  module.def("digest", digest_array);
}

}  // namespace shardwise::python
