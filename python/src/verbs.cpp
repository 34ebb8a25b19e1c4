#include <unistd.h>

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <type_traits>
#include <utility>
#include <vector>

#include "base/fail.hpp"
#include "base/os/publication.hpp"
#include "bindings.hpp"
#include "formats/settings_file.hpp"
#include "ranks/placement.hpp"
#include "shardwise/load.hpp"
#include "shardwise/ranks.hpp"

namespace shardwise::python {
namespace {

using Destination = nb::ndarray<std::uint8_t, nb::ndim<1>, nb::c_contig, nb::device::cpu>;

/// A NumPy array of the bytes, which shares in owning them, and is read-only if they are const.
template <class Byte>
auto bytes_of(const Contiguous<Byte>& array) {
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
  return bytes_of(loaded);
}

auto map_bytes(const Array& array, unsigned threads, bool progress,
               const std::optional<LoadSettings>& settings) {
  const MappedArray mapped = map(array, Work(threads, progress, settings).execution());
  return bytes_of(mapped);
}

void load_bytes_into(const Array& array, const Destination& out, unsigned threads, bool progress,
                     const std::optional<LoadSettings>& settings) {
  load_into(array, std::as_writable_bytes(std::span(out.data(), out.size())),
            Work(threads, progress, settings).execution());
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

// One call from start to end, so that the duplicate of the communicator is freed on all ranks at
// the same point, and not whenever each one's garbage is collected.
std::pair<std::uint64_t, DeviceArray> load_own_tile(std::int64_t handle,
                                                    const std::vector<nb::bytes>& sources,
                                                    OpenOptions options, unsigned threads,
                                                    const std::string& backend) {
  const std::vector<std::string> names = from_bytes(sources);

  const Work work(threads);
  options.execution = work.execution();
  const Ranks ranks = Ranks::from_communicator(handle);
  DeviceTile tile = load_tile(names, ranks, options, ranks.device(backend));
  return {tile.first_row, released_on_drop(std::move(tile.array))};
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

/// An empty, hidden file for Python to write. If the process dies, the next writer clears it.
class HiddenName {
 public:
  HiddenName(const nb::bytes& path, bool overwrite) {
    std::string target = from_bytes(path);
    const nb::gil_scoped_release unlocked;
    file_.reset(new os::PendingFile(std::move(target), os::replace_if(overwrite)),
                [maker = ::getpid()](os::PendingFile* file) {
                  if (maker == ::getpid()) delete file;  // A forked child leaves its parent's file.
                });
    os::write_new_file(file_->staged(), "");
  }

  [[nodiscard]] nb::bytes path() const { return to_bytes(file_ ? file_->staged() : ""); }
  void finish() const {
    const auto file = held();
    const nb::gil_scoped_release unlocked;
    file->finish();
  }
  void commit() const {
    const auto file = held();
    file->commit(Work().execution());
  }
  void discard() { file_.reset(); }

 private:
  /// A share of it, since another thread may discard it once the GIL is released.
  [[nodiscard]] std::shared_ptr<os::PendingFile> held() const {
    if (!file_) fail("the file has been discarded.");
    return file_;
  }

  std::shared_ptr<os::PendingFile> file_;
};

}  // namespace

void bind_verbs(nb::module_& module) {
  nb::class_<LoadSettings>(module, "LoadSettings").def_ro("threads", &LoadSettings::threads);
  module.def("settings_in_file", settings_in_file);
  module.def("settings_in_json", settings_in_json);
  module.def("load", load_bytes);
  module.def("map", map_bytes);
  // A converted `out` would be a copy, and the caller's memory would stay as it was.
  module.def("load_into", load_bytes_into, nb::arg(), nb::arg().noconvert(), nb::arg(), nb::arg(),
             nb::arg().none());

  module.def("launch", rank_and_size_of_launch);
  module.def(
      "check_communicator", [](std::int64_t handle) { Ranks::from_communicator(handle); },
      WithoutGil());
  module.def("load_tile", load_own_tile);
  module.def("host_bytes", host_bytes);

  nb::class_<HiddenName>(module, "HiddenName")
      .def(nb::init<const nb::bytes&, bool>())
      .def_prop_ro("path", &HiddenName::path)
      .def("finish", &HiddenName::finish)
      .def("commit", &HiddenName::commit)
      .def("discard", &HiddenName::discard);
}

}  // namespace shardwise::python
