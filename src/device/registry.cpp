// Runtimes and drivers are opened on first request, and then kept until the process ends: at exit a
// vendor's library may already have shut down, so nothing here is ever destroyed.

#include <unistd.h>

#include <array>
#include <atomic>
#include <map>
#include <mutex>

#include "base/fail.hpp"
#include "base/text.hpp"
#include "device/driver.hpp"

namespace shardwise {
namespace {

constexpr std::array backends{Backend::cpu, Backend::cuda, Backend::rocm, Backend::xpu,
                              Backend::opencl};

class Registry {
 public:
  static Registry& of(Backend backend) {
    static auto* const all =
        new std::array<Registry, backends.size()>{{{Backend::cpu, device::open_cpu_runtime},
                                                   {Backend::cuda, device::open_cuda_runtime},
                                                   {Backend::rocm, device::open_rocm_runtime},
                                                   {Backend::xpu, device::open_xpu_runtime},
                                                   {Backend::opencl, device::open_opencl_runtime}}};
    return all->at(static_cast<std::size_t>(backend));
  }

  Registry(Backend backend, std::unique_ptr<device::Runtime> (*open)())
      : backend_(backend), open_(open) {}

  std::vector<DeviceInfo> devices() {
    const auto lock = enter();
    return runtime().devices();
  }

  std::shared_ptr<device::Driver> driver(std::optional<std::uint64_t> given) {
    const auto lock = enter();
    const std::uint64_t index = given ? *given : runtime().current_device();
    if (const auto found = drivers_.find(index); found != drivers_.end()) return found->second;
    if (const std::size_t count = runtime().devices().size(); index >= count) {
      device::fail_unavailable(backend_, fmt::format("there is no device {}, since it has {}.",
                                                     index, format_count(count, "device")));
    }
    return drivers_[index] = runtime().open(static_cast<unsigned>(index));
  }

  /// A runtime's threads do not survive a fork, so the child would wait for them for ever.
  void require_same_process() const {
    const pid_t opener = user().load();
    if (backend_ == Backend::cpu || opener == 0 || opener == ::getpid()) return;
    device::fail_unavailable(
        backend_,
        "this process was forked from one that had opened the runtime.\nStart it with "
        "spawn or forkserver, or use the device only after the fork.");
  }

 private:
  /// xpu and opencl are one runtime.
  [[nodiscard]] std::atomic<pid_t>& user() const {
    return of(backend_ == Backend::xpu ? Backend::opencl : backend_).opener_;
  }

  std::unique_lock<std::mutex> enter() {
    require_same_process();  // Before the lock, which a child may have inherited held.
    user() = ::getpid();
    return std::unique_lock(mutex_);
  }

  const device::Runtime& runtime() {
    try {
      if (!runtime_) runtime_ = open_();
    } catch (const Error&) {
      // A child should hear the real reason. But xpu finds out by starting OpenCL's drivers.
      if (backend_ != Backend::xpu) user() = 0;
      throw;
    }
    return *runtime_;
  }

  Backend backend_;
  std::unique_ptr<device::Runtime> (*open_)();
  std::atomic<pid_t> opener_{0};
  std::mutex mutex_;
  std::unique_ptr<device::Runtime> runtime_;
  std::map<std::uint64_t, std::shared_ptr<device::Driver>> drivers_;
};

std::shared_ptr<device::Driver> cpu_driver() {
  static const auto* const driver = new auto(Registry::of(Backend::cpu).driver(0));
  return *driver;
}

std::pair<Backend, std::optional<std::uint64_t>> parse_name(std::string_view given) {
  const std::string text = to_lower(trim(given));
  const std::size_t colon = std::min(text.find(':'), text.size());
  const bool is_bare = colon == text.size();
  const auto index =
      is_bare ? std::nullopt : parse_unsigned(trim(std::string_view(text).substr(colon + 1)));
  for (const Backend backend : backends) {
    if ((is_bare || index) &&
        trim(std::string_view(text).substr(0, colon)) == backend_name(backend))
      return {backend, index};
  }
  fail("INVALID_BACKEND: {} is not one of cpu, cuda, rocm, xpu and opencl, with or without :INDEX.",
       excerpt(text));
}

std::shared_ptr<device::Driver> open_by_name(std::string_view given) {
  const auto [backend, index] = parse_name(given);
  return backend == Backend::cpu && index.value_or(0) == 0 ? cpu_driver()
                                                           : Registry::of(backend).driver(index);
}

}  // namespace

std::size_t device::count_devices(std::string_view backend) {
  return Registry::of(parse_name(backend).first).devices().size();
}

Device::Device() : driver_(cpu_driver()) {}
Device::Device(std::string_view name) : driver_(open_by_name(name)) {}

Backend Device::backend() const { return driver_->backend(); }
unsigned Device::index() const { return driver_->info().index; }
std::string Device::label() const { return driver_->label(); }
std::string Device::name() const { return driver_->info().name; }
void Device::release_memory() const { driver()->release_memory(); }

const std::shared_ptr<device::Driver>& Device::driver() const {
  Registry::of(backend()).require_same_process();
  return driver_;
}

std::vector<BackendInfo> devices() {
  std::vector<BackendInfo> all;
  for (const Backend backend : backends) {
    BackendInfo& info = all.emplace_back(BackendInfo{backend});
    try {
      info.devices = Registry::of(backend).devices();
    } catch (const Error& error) {
      info.reason = error.what();
    }
  }
  return all;
}

}  // namespace shardwise
