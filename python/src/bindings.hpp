#pragma once

#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>
#include <unistd.h>

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "base/os/progress_bar.hpp"
#include "shardwise/array.hpp"
#include "shardwise/device_array.hpp"
#include "shardwise/execution.hpp"

// The private module shardwise._native. Its arguments have been checked by the Python package.

namespace shardwise::python {

namespace nb = nanobind;

void bind_array(nb::module_& module);
void bind_batches(nb::module_& module);
void bind_compare(nb::module_& module);
void bind_corpus(nb::module_& module);
void bind_device(nb::module_& module);
void bind_dlpack(nb::module_& module);
void bind_foreign(nb::module_& module);
void bind_sets(nb::module_& module);
void bind_verbs(nb::module_& module);
void bind_writer(nb::module_& module);

/// Raises the package's exception for a `kind` that its `from_native` knows.
[[noreturn]] void raise_as(const char* kind, std::string_view message);

// Paths and messages cross as bytes, because a file's name need not be UTF-8.
inline nb::bytes to_bytes(std::string_view text) { return nb::bytes(text.data(), text.size()); }
inline std::string from_bytes(const nb::bytes& bytes) { return {bytes.c_str(), bytes.size()}; }

inline std::vector<std::string> from_bytes(const std::vector<nb::bytes>& list) {
  std::vector<std::string> texts;
  texts.reserve(list.size());
  for (const nb::bytes& bytes : list) texts.push_back(from_bytes(bytes));
  return texts;
}

template <class Value>
using Named = std::vector<std::pair<nb::bytes, Value>>;

template <class Value>
std::vector<std::pair<std::string, Value>> from_named(const Named<Value>& items) {
  std::vector<std::pair<std::string, Value>> result;
  result.reserve(items.size());
  for (const auto& [name, value] : items) result.emplace_back(from_bytes(name), value);
  return result;
}

/// For what a driver says, which need not be UTF-8 either but is only ever shown.
inline nb::object to_text(std::string_view text) {
  return to_bytes(text).attr("decode")("utf-8", "backslashreplace");
}

using RowNumbers = nb::ndarray<const std::uint64_t, nb::ndim<1>, nb::c_contig, nb::device::cpu>;

/// A NumPy array that owns the values.
template <class Value>
auto to_numpy(std::vector<Value> values) {
  auto* held = new std::vector<Value>(std::move(values));
  const nb::capsule owner(held, [](void* p) noexcept { delete static_cast<decltype(held)>(p); });
  return nb::ndarray<nb::numpy, Value, nb::ndim<1>>(held->data(), {held->size()}, owner);
}

/// Memory that NumPy takes through the buffer protocol, which costs far less than an array would.
struct Memory {
  std::shared_ptr<std::byte> data;
  std::uint64_t size;
  bool is_read_only;
};

/// Every DeviceArray that Python gets passes through here. When it is dropped, a large one gives
/// its memory back, since PyTorch has no way to ask for it.
DeviceArray released_on_drop(DeviceArray array);

/// Pairs of a name and a number of rows.
nb::list to_list(const std::vector<ShardInfo>& shards);

/// Before Python 3.14, a daemon thread that asks for the GIL while the interpreter shuts down is
/// ended with pthread_exit. Unwinding through a noexcept frame would abort the process, so the
/// thread is parked instead, as later versions do themselves.
template <class Take>
auto taking_gil(Take take) noexcept {
  try {
    return take();
  } catch (...) {
    while (true) pause();
  }
}

/// Holds the GIL, on any thread, whether or not that has it already.
class Gil {
 public:
  Gil() : state_(taking_gil(PyGILState_Ensure)) {}
  Gil(const Gil&) = delete;
  Gil& operator=(const Gil&) = delete;
  ~Gil() { PyGILState_Release(state_); }

 private:
  PyGILState_STATE state_;
};

/// A reference that the library may copy and drop without the GIL.
inline std::shared_ptr<const nb::object> shared(nb::object object) {
  return {new nb::object(std::move(object)), [](const nb::object* last) {
            const Gil gil;
            delete last;
          }};
}

/// A stretch of library work. The GIL is released for as long as this lives, and `execution()`
/// lets Python's signal handlers run, so that Ctrl-C stops the work.
class Work {
 public:
  explicit Work(unsigned threads = 1, bool progress = false,
                const std::optional<LoadSettings>& settings = {});
  Work(const Work&) = delete;
  Work& operator=(const Work&) = delete;
  ~Work();

  [[nodiscard]] const Execution& execution() const noexcept { return execution_; }

 private:
  void run_signal_handlers();

  std::optional<os::ProgressBar> bar_;
  Execution execution_;
  PyThreadState* thread_ = nullptr;
};

/// For a call that takes no `Execution`, but may wait.
using WithoutGil = nb::call_guard<Work>;

}  // namespace shardwise::python
