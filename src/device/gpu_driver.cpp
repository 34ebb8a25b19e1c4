// A CUDA or HIP device. The current device is a property of the calling thread, which belongs to
// our caller. So every call is made between entering the device and leaving it again.

#include <algorithm>
#include <cstring>
#include <mutex>
#include <utility>

#include "base/arithmetic.hpp"
#include "base/fail.hpp"
#include "device/gpu_vendor.hpp"

namespace shardwise::device::gpu {
namespace {

std::byte* address_of(const Buffer& buffer, std::uint64_t offset) {
  return static_cast<std::byte*>(buffer.handle()) + offset;
}

/// What all of a device's objects share.
struct Gpu {
  std::shared_ptr<const Vendor> vendor;
  const Calls& calls;
  std::string label;
  std::unique_ptr<Context> context;

  /// Runs `call`, which returns a status and does not throw, with this device current.
  template <class Call>
  Status attempt(const Call& call) const {
    int previous = 0;
    Status status = context->enter(previous);
    if (status == success) {
      status = call();
      context->leave(previous);
    }
    if (status != success) vendor->forget_failure();
    return status;
  }

  template <class Call>
  void run(std::string_view action, const Call& call) const {
    vendor->check(attempt(call), action, label);
  }

  [[nodiscard]] Owner owner_of(void* pointer) const {
    std::optional<unsigned> index;
    run("find the owner of memory", [&] { return vendor->locate(pointer, index); });
    if (!index) return {Backend::cpu, 0, "not a device's memory"};
    return {vendor->backend(), *index, vendor->device_info(*index).name};
  }
};

/// Failures are ignored: they mean that the context is already lost, or the process is ending.
struct Release {
  const Gpu* gpu;
  Status (*release)(void*);

  void operator()(void* handle) const {
    gpu->attempt([&] { return release(handle); });
  }
};
using Owned = std::unique_ptr<void, Release>;

/// Calls a function that makes a handle in its first parameter.
template <class Make, class... Args>
Owned make(const Gpu& gpu, std::string_view action, Make create, Status (*release)(void*),
           Args... args) {
  void* handle = nullptr;
  gpu.run(action, [&] { return create(&handle, args...); });
  return {handle, {&gpu, release}};
}

class BorrowedBuffer : public Buffer {
 public:
  BorrowedBuffer(const Gpu& gpu, void* pointer) : gpu_(gpu), pointer_(pointer) {}

  [[nodiscard]] void* handle() const override { return pointer_; }
  [[nodiscard]] Owner owner() const override { return gpu_.owner_of(pointer_); }

 private:
  const Gpu& gpu_;
  void* pointer_;
};

/// The memory of buffers that are gone. A DLPack consumer lets go once its work is queued, on
/// streams that we do not know, so memory can be freed only after a wait for the whole device. That
/// would stall the caller, and break a graph that is being captured, so it is put off.
class KeptMemory {
 public:
  explicit KeptMemory(const Gpu& gpu) : gpu_(gpu) {}

  void add(Owned memory, std::uint64_t bytes) {
    const std::lock_guard lock(mutex_);
    blocks_.push_back(std::move(memory));
    bytes_ += std::max(bytes, MiB);  // So that tiny ones do not pile up.
  }

  [[nodiscard]] std::uint64_t bytes() const {
    const std::lock_guard lock(mutex_);
    return bytes_;
  }

  /// False if there was none.
  bool release() {
    std::unique_lock lock(mutex_);
    const std::vector<Owned> blocks = std::exchange(blocks_, {});
    bytes_ = 0;
    lock.unlock();
    if (!blocks.empty()) gpu_.attempt(gpu_.calls.wait_for_device);
    return !blocks.empty();
  }

 private:
  const Gpu& gpu_;
  mutable std::mutex mutex_;
  std::vector<Owned> blocks_;
  std::uint64_t bytes_ = 0;
};

class OwnedBuffer final : public BorrowedBuffer {
 public:
  OwnedBuffer(const Gpu& gpu, Owned memory, std::uint64_t bytes, KeptMemory& kept)
      : BorrowedBuffer(gpu, memory.get()), memory_(std::move(memory)), bytes_(bytes), kept_(kept) {}
  ~OwnedBuffer() override { kept_.add(std::move(memory_), bytes_); }

 private:
  Owned memory_;
  std::uint64_t bytes_;
  KeptMemory& kept_;
};

class GpuKernel final : public Kernel {
 public:
  GpuKernel(const Gpu& gpu, std::string_view source, const std::string& entry)
      : code_(gpu.context->compile({source, entry, gpu.label})),
        module_(make(gpu, "load a kernel", gpu.calls.load_module, gpu.calls.unload_module,
                     code_.data())) {
    gpu.run("load a kernel",
            [&] { return gpu.calls.get_function(&function_, module_.get(), entry.c_str()); });
    gpu.run("load a kernel", [&] {
      return gpu.calls.get_function_attribute(&largest_group_, largest_group_attribute, function_);
    });
  }

  [[nodiscard]] unsigned largest_group() const override {
    return static_cast<unsigned>(largest_group_);
  }
  [[nodiscard]] void* function() const { return function_; }

 private:
  std::string code_;  // HIP may go on reading it after the module is loaded.
  Owned module_;
  void* function_ = nullptr;
  int largest_group_ = 0;
};

class GpuLane final : public Lane {
 public:
  /// The stream is non-blocking, so that it neither waits for the default stream nor holds it up.
  GpuLane(const Gpu& gpu, std::size_t size)
      : gpu_(gpu),
        size_(size),
        pinned_(make(gpu, "pin host memory", gpu.calls.allocate_pinned, gpu.calls.deallocate_pinned,
                     size, portable_pinning)),
        stream_(make(gpu, "make a stream", gpu.calls.create_stream, gpu.calls.destroy_stream,
                     non_blocking_stream)) {}

  ~GpuLane() override { wait(); }

  [[nodiscard]] std::span<std::byte> staging() override {
    return {static_cast<std::byte*>(pinned_.get()), size_};
  }

  void upload(std::span<const std::byte> bytes, const Buffer& to, std::uint64_t offset) override {
    gpu_.run("copy", [&] {
      return gpu_.calls.upload(address_of(to, offset), bytes.data(), bytes.size(), stream_.get());
    });
  }

  void download(const Buffer& from, std::uint64_t offset, std::span<std::byte> bytes) override {
    gpu_.run("copy", [&] {
      return gpu_.calls.download(bytes.data(), address_of(from, offset), bytes.size(),
                                 stream_.get());
    });
  }

  void launch(const Kernel& kernel, Grid grid, std::span<const Argument> arguments) override {
    // The runtime takes the address of each value, and has copied them all when it returns.
    std::vector<std::uint64_t> values(arguments.size());
    std::vector<void*> addresses(arguments.size());
    for (std::size_t i = 0; i < arguments.size(); ++i) {
      const auto store = [&]<class T>(T value) {
        if constexpr (std::is_pointer_v<T>) {
          values[i] = reinterpret_cast<std::uintptr_t>(value->handle());
        } else {
          std::memcpy(&values[i], &value, sizeof value);
        }
      };
      std::visit(store, arguments[i]);
      addresses[i] = &values[i];
    }
    gpu_.run("launch a kernel", [&] {
      return gpu_.calls.launch(static_cast<const GpuKernel&>(kernel).function(), grid.groups, 1, 1,
                               grid.group_size, 1, 1, 0, stream_.get(), addresses.data(), nullptr);
    });
  }

  void finish() override { gpu_.vendor->check(wait(), "finish a copy or a kernel", gpu_.label); }

 private:
  Status wait() {
    return gpu_.attempt([&] { return gpu_.calls.wait_for_stream(stream_.get()); });
  }

  const Gpu& gpu_;
  std::size_t size_;
  Owned pinned_;
  Owned stream_;
};

class GpuDriver final : public Driver {
 public:
  GpuDriver(const std::shared_ptr<const Vendor>& vendor, const DeviceInfo& info)
      : Driver(vendor->backend(), info),
        gpu_{vendor, vendor->calls(), label(), vendor->open(info.index)} {}

  std::unique_ptr<Buffer> allocate(std::uint64_t bytes, const std::string& object) override {
    if (keeps_much_memory()) release_memory();
    void* pointer = nullptr;
    const auto call = [&] { return gpu_.calls.allocate(&pointer, bytes); };
    Status status = gpu_.attempt(call);
    if (status == out_of_memory && kept_.release()) status = gpu_.attempt(call);
    if (status == out_of_memory || (status != success && bytes > info().memory)) {
      fail_for_device_memory(*this, object, bytes, free_memory());
    }
    gpu_.vendor->check(status, "allocate memory", gpu_.label);
    return std::make_unique<OwnedBuffer>(gpu_, Owned(pointer, {&gpu_, gpu_.calls.deallocate}),
                                         bytes, kept_);
  }

  /// A tensor may be a small part of an allocation, or span many that were mapped side by side
  /// (PyTorch's expandable segments). So each allocation under the range is checked in turn.
  std::unique_ptr<Buffer> borrow(void* pointer, std::uint64_t bytes) override {
    if (const auto mismatch = describe_mismatch(*this, gpu_.owner_of(pointer))) {
      fail("{}, for the destination.", *mismatch);
    }
    auto* const start = static_cast<std::byte*>(pointer);
    for (std::uint64_t checked = 0; checked < bytes;) {
      const auto rest = rest_of_allocation(start + checked);
      // Where the runtime cannot tell, only the last byte is left to ask about.
      const std::uint64_t next = rest ? checked + *rest : bytes - 1;
      if (next < bytes && describe_mismatch(*this, gpu_.owner_of(start + next))) {
        fail("the destination needs {} bytes, but its memory on {} ends before that.", bytes,
             gpu_.label);
      }
      checked = rest ? next : bytes;
    }
    return std::make_unique<BorrowedBuffer>(gpu_, pointer);
  }

  std::unique_ptr<Lane> make_lane(std::size_t staging_bytes) override {
    return std::make_unique<GpuLane>(gpu_, staging_bytes);
  }

  std::unique_ptr<Kernel> compile(std::string_view source, const std::string& entry) override {
    return std::make_unique<GpuKernel>(gpu_, source, entry);
  }

  void synchronize() override { gpu_.run("wait for queued work", gpu_.calls.wait_for_device); }

  [[nodiscard]] unsigned multiprocessors() const override {
    const Vendor& vendor = *gpu_.vendor;
    int count = 0;
    vendor.check(gpu_.calls.get_device_attribute(&count, vendor.multiprocessors_attribute(),
                                                 vendor.device_at(info().index)),
                 "count the multiprocessors", gpu_.label);
    return static_cast<unsigned>(count);
  }

  [[nodiscard]] bool keeps_much_memory() const override {
    return kept_.bytes() > info().memory / 64;
  }
  void release_memory() override { kept_.release(); }

 private:
  [[nodiscard]] std::optional<std::uint64_t> free_memory() const {
    std::size_t free = 0;
    std::size_t total = 0;
    if (gpu_.attempt([&] { return gpu_.calls.get_free_memory(&free, &total); }) != success)
      return std::nullopt;
    return free;
  }

  /// The bytes from `pointer` to the end of its allocation: at least one.
  [[nodiscard]] std::optional<std::uint64_t> rest_of_allocation(void* pointer) const {
    void* base = nullptr;
    std::size_t size = 0;
    if (gpu_.attempt([&] { return gpu_.calls.get_range(&base, &size, pointer); }) != success)
      return std::nullopt;
    const auto offset =
        reinterpret_cast<std::uintptr_t>(pointer) - reinterpret_cast<std::uintptr_t>(base);
    if (offset >= size) return std::nullopt;
    return size - offset;
  }

  Gpu gpu_;
  KeptMemory kept_{gpu_};
};

}  // namespace

std::unique_ptr<Driver> make_driver(const std::shared_ptr<const Vendor>& vendor,
                                    const DeviceInfo& info) {
  return std::make_unique<GpuDriver>(vendor, info);
}

}  // namespace shardwise::device::gpu
