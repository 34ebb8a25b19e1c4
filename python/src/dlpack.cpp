// A DeviceArray is exported as a DLPack capsule. A consumer renames the capsule and later calls the
// deleter, from any thread and perhaps after Python has shut down. So, unlike nanobind's own
// export, this one holds no Python object.

#include <cstddef>
#include <cstdint>
#include <memory>
#include <mutex>
#include <type_traits>
#include <unordered_set>
#include <vector>

#include "base/os/fork_safe_mutex.hpp"
#include "bindings.hpp"

namespace shardwise::python {
namespace {

/// DLManagedTensor
struct Legacy {
  static constexpr const char* capsule_name = "dltensor";

  nb::dlpack::dltensor tensor;
  void* context = nullptr;
  void (*deleter)(Legacy*) = nullptr;
};

/// DLManagedTensorVersioned. Version 1.1 is the first with float8.
struct Versioned {
  static constexpr const char* capsule_name = "dltensor_versioned";
  static constexpr std::uint64_t is_copied = 2;

  std::uint32_t major = 1;
  std::uint32_t minor = 1;
  void* context = nullptr;
  void (*deleter)(Versioned*) = nullptr;
  std::uint64_t flags = 0;
  nb::dlpack::dltensor tensor;
};

/// All that a tensor points to.
template <class Managed>
struct Export {
  DeviceArray array;
  std::vector<std::int64_t> shape;
  std::vector<std::int64_t> strides;
  Managed managed{};
  std::uintptr_t serial = 0;
};

/// The serial numbers of the exports that exist. When PyTorch refuses a capsule, it calls the
/// deleter but leaves the capsule's name, so the name alone cannot say what is left to delete.
class Serials {
 public:
  static std::uintptr_t add() {
    const std::lock_guard lock(os::fork_safe_mutex<Serials>());
    return *all().live_.insert(++all().last_).first;
  }
  /// False if it had gone already.
  static bool remove(std::uintptr_t serial) {
    const std::lock_guard lock(os::fork_safe_mutex<Serials>());
    return all().live_.erase(serial) > 0;
  }

 private:
  static Serials& all() {
    static auto* const serials = new Serials;  // A deleter may run after static destructors.
    return *serials;
  }

  std::unordered_set<std::uintptr_t> live_;
  std::uintptr_t last_ = 0;
};

template <class Managed>
void delete_unless_consumed(PyObject* capsule) {
  if (PyCapsule_IsValid(capsule, Managed::capsule_name) == 0) return;
  if (!Serials::remove(reinterpret_cast<std::uintptr_t>(PyCapsule_GetContext(capsule)))) return;
  auto* managed = static_cast<Managed*>(PyCapsule_GetPointer(capsule, Managed::capsule_name));
  managed->deleter(managed);
}

std::vector<std::int64_t> strides_in_c_order(const Shape& shape) {
  std::vector<std::int64_t> strides(shape.size());
  std::uint64_t stride = 1;
  for (std::size_t axis = shape.size(); axis-- > 0;) {
    strides[axis] = static_cast<std::int64_t>(stride);
    stride *= shape[axis];
  }
  return strides;
}

template <class Managed>
nb::object make_capsule(const DeviceArray& array, std::int32_t device_type, std::uint8_t type_code,
                        bool copied) {
  const Shape& shape = array.spec().shape;
  auto held = std::make_unique<Export<Managed>>(
      Export<Managed>{array, {shape.begin(), shape.end()}, strides_in_c_order(shape)});
  Managed& managed = held->managed;
  managed.tensor = {
      .data = array.handle(),
      .device = {device_type, static_cast<std::int32_t>(array.device().index())},
      .ndim = static_cast<std::int32_t>(shape.size()),
      .dtype = {type_code, static_cast<std::uint8_t>(8 * array.spec().dtype.itemsize()), 1},
      .shape = held->shape.data(),
      .strides = held->strides.data()};
  managed.deleter = [](Managed* self) {
    const std::unique_ptr<Export<Managed>> done(static_cast<Export<Managed>*>(self->context));
    Serials::remove(done->serial);
  };
  if constexpr (std::is_same_v<Managed, Versioned>) managed.flags = copied ? Managed::is_copied : 0;

  PyObject* capsule =
      PyCapsule_New(&managed, Managed::capsule_name, delete_unless_consumed<Managed>);
  if (capsule == nullptr) throw nb::python_error();
  held->serial = Serials::add();
  // NOLINTNEXTLINE(performance-no-int-to-ptr): a context is the capsule's only spare word
  PyCapsule_SetContext(capsule, reinterpret_cast<void*>(held->serial));
  managed.context = held.release();
  return nb::steal(capsule);
}

}  // namespace

void bind_dlpack(nb::module_& module) {
  module.def("legacy_capsule", make_capsule<Legacy>);
  module.def("versioned_capsule", make_capsule<Versioned>);
}

}  // namespace shardwise::python
