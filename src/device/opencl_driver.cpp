// OpenCL leaves it undefined when two queues write one buffer at once, even in different places. So
// all the copies of a device go through one queue, and only kernels through a lane's own.

#include <mutex>

#include "base/fail.hpp"
#include "base/os/signal_keeper.hpp"
#include "base/text.hpp"
#include "device/dialect.hpp"
#include "device/opencl_api.hpp"

namespace shardwise::device::opencl {
namespace {

/// What all of a device's objects share.
struct Context {
  Backend backend;
  std::string label;
  cl_device_id device;
  Owned<cl_context> handle{};
  Owned<cl_command_queue> copies{};

  void check(cl_int status, std::string_view action) const {
    if (status == CL_SUCCESS) return;
    throw Error(ErrorKind::io, fmt::format("cannot {} on {}: {}.", action, label, describe(status)),
                label);
  }

  /// Calls a function that makes a handle and reports through its last parameter.
  template <class Function, class... Args>
  auto make(std::string_view action, Function function, Args... args) const {
    cl_int status = CL_SUCCESS;
    Owned<decltype(function(args..., &status))> made(function(args..., &status));
    check(status, action);
    return made;
  }

  [[nodiscard]] Owned<cl_command_queue> make_queue() const {
    return make("make a queue", api().clCreateCommandQueue, handle.get(), device,
                cl_command_queue_properties{0});
  }
};

cl_mem memory_of(const Buffer& buffer) { return static_cast<cl_mem>(buffer.handle()); }

class ClBuffer final : public Buffer {
 public:
  ClBuffer(const Context& context, Owned<cl_mem> memory)
      : context_(context), memory_(std::move(memory)) {}

  [[nodiscard]] void* handle() const override { return memory_.get(); }

  [[nodiscard]] Owner owner() const override {
    constexpr std::string_view action = "find the owner of memory";
    cl_context holder = nullptr;
    context_.check(
        api().clGetMemObjectInfo(memory_.get(), CL_MEM_CONTEXT, sizeof(void*), &holder, nullptr),
        action);
    cl_device_id device = nullptr;
    context_.check(
        api().clGetContextInfo(holder, CL_CONTEXT_DEVICES, sizeof(void*), &device, nullptr),
        action);
    return identify(context_.backend, device);
  }

 private:
  const Context& context_;
  Owned<cl_mem> memory_;
};

class ClKernel final : public Kernel {
 public:
  ClKernel(const Context& context, std::string_view source, const std::string& entry)
      : context_(context) {
    const os::SignalKeeper keeper;
    const std::string text = std::string(opencl_prelude).append(source);
    const char* start = text.c_str();
    const auto program = context.make("compile", api().clCreateProgramWithSource,
                                      context.handle.get(), 1U, &start, nullptr);
    const cl_int status =
        api().clBuildProgram(program.get(), 1, &context.device, "", nullptr, nullptr);
    if (status == CL_BUILD_PROGRAM_FAILURE) {
      const std::string log = query_text([&](std::size_t size, void* out, std::size_t* needed) {
        return api().clGetProgramBuildInfo(program.get(), context.device, CL_PROGRAM_BUILD_LOG,
                                           size, out, needed);
      });
      fail_on(ErrorKind::io, context.label, "cannot compile the kernel {}:\n{}", entry, trim(log));
    }
    context.check(status, "compile");
    kernel_ = context.make("compile", api().clCreateKernel, program.get(), entry.c_str());
    context.check(
        api().clGetKernelWorkGroupInfo(kernel_.get(), context.device, CL_KERNEL_WORK_GROUP_SIZE,
                                       sizeof largest_group_, &largest_group_, nullptr),
        "compile");
  }

  [[nodiscard]] unsigned largest_group() const override {
    return static_cast<unsigned>(largest_group_);
  }

  void enqueue(cl_command_queue queue, Grid grid, std::span<const Argument> arguments) const {
    const std::lock_guard lock(mutex_);  // The arguments are part of the kernel until it is queued.
    for (cl_uint i = 0; i < arguments.size(); ++i) {
      const auto set = [&]<class T>(T value) {
        if constexpr (std::is_pointer_v<T>) {
          cl_mem memory = memory_of(*value);
          return api().clSetKernelArg(kernel_.get(), i, sizeof(void*), &memory);
        } else {
          return api().clSetKernelArg(kernel_.get(), i, sizeof value, &value);
        }
      };
      context_.check(std::visit(set, arguments[i]), "launch a kernel");
    }
    const std::size_t group = grid.group_size;
    const std::size_t all = group * grid.groups;
    context_.check(api().clEnqueueNDRangeKernel(queue, kernel_.get(), 1, nullptr, &all, &group, 0,
                                                nullptr, nullptr),
                   "launch a kernel");
  }

 private:
  const Context& context_;
  Owned<cl_kernel> kernel_;
  std::size_t largest_group_ = 0;
  mutable std::mutex mutex_;
};

class ClLane final : public Lane {
 public:
  /// A mapped buffer of the driver's own host memory is how OpenCL pins.
  ClLane(const Context& context, std::size_t size)
      : context_(context),
        kernels_(context.make_queue()),
        pinned_(context.make("pin memory", api().clCreateBuffer, context.handle.get(),
                             cl_mem_flags{CL_MEM_READ_WRITE | CL_MEM_ALLOC_HOST_PTR}, size,
                             nullptr)) {
    cl_int status = CL_SUCCESS;
    void* start =
        api().clEnqueueMapBuffer(kernels_.get(), pinned_.get(), CL_TRUE, CL_MAP_READ | CL_MAP_WRITE,
                                 0, size, 0, nullptr, nullptr, &status);
    context.check(status, "pin memory");
    staging_ = {static_cast<std::byte*>(start), size};
  }

  ~ClLane() override {
    wait_for_copies();
    api().clEnqueueUnmapMemObject(kernels_.get(), pinned_.get(), staging_.data(), 0, nullptr,
                                  nullptr);
    api().clFinish(kernels_.get());
  }

  [[nodiscard]] std::span<std::byte> staging() override { return staging_; }

  void upload(std::span<const std::byte> bytes, const Buffer& to, std::uint64_t offset) override {
    copy(api().clEnqueueWriteBuffer, to, offset, bytes);
  }

  void download(const Buffer& from, std::uint64_t offset, std::span<std::byte> bytes) override {
    copy(api().clEnqueueReadBuffer, from, offset, bytes);
  }

  void launch(const Kernel& kernel, Grid grid, std::span<const Argument> arguments) override {
    context_.check(wait_for_copies(), "copy");
    launched_ = true;
    static_cast<const ClKernel&>(kernel).enqueue(kernels_.get(), grid, arguments);
    context_.check(api().clFlush(kernels_.get()), "launch a kernel");
  }

  void finish() override {
    const cl_int copied = wait_for_copies();
    finish_kernels();
    context_.check(copied, "copy");
  }

 private:
  template <class Enqueue, class Bytes>
  void copy(Enqueue enqueue, const Buffer& buffer, std::uint64_t offset, Bytes bytes) {
    finish_kernels();  // Here, since waiting in the shared queue would hold up the other lanes.
    copies_.reserve(copies_.size() + 1);
    cl_event event = nullptr;
    context_.check(enqueue(context_.copies.get(), memory_of(buffer), CL_FALSE, offset, bytes.size(),
                           bytes.data(), 0, nullptr, &event),
                   "copy");
    copies_.emplace_back(event);
    context_.check(api().clFlush(context_.copies.get()), "copy");
  }

  cl_int wait_for_copies() {
    cl_int first_failure = CL_SUCCESS;
    for (const auto& copy : std::exchange(copies_, {})) {
      cl_event event = copy.get();
      const cl_int status = api().clWaitForEvents(1, &event);
      if (first_failure == CL_SUCCESS) first_failure = status;
    }
    return first_failure;
  }

  void finish_kernels() {
    if (std::exchange(launched_, false))
      context_.check(api().clFinish(kernels_.get()), "run a kernel");
  }

  const Context& context_;
  Owned<cl_command_queue> kernels_;
  Owned<cl_mem> pinned_;
  std::span<std::byte> staging_;
  std::vector<Owned<cl_event>> copies_;
  bool launched_ = false;
};

class ClDriver final : public Driver {
 public:
  ClDriver(Backend backend, const DeviceInfo& info, cl_device_id device)
      : Driver(backend, info), context_{backend, label(), device} {
    try {
      const os::SignalKeeper keeper;
      context_.handle = context_.make("make a context", api().clCreateContext, nullptr, 1U, &device,
                                      nullptr, nullptr);
      context_.copies = context_.make_queue();
    } catch (const Error& error) {
      fail_unavailable(backend, error.what());
    }
  }

  std::unique_ptr<Buffer> allocate(std::uint64_t bytes, const std::string& object) override {
    const auto largest = property<cl_ulong>(context_.device, CL_DEVICE_MAX_MEM_ALLOC_SIZE);
    if (bytes > largest) fail_for_device_memory(*this, object, bytes, largest);
    cl_int status = CL_SUCCESS;
    Owned<cl_mem> memory(
        api().clCreateBuffer(context_.handle.get(), CL_MEM_READ_WRITE, bytes, nullptr, &status));
    if (status == CL_SUCCESS) status = make_resident(memory.get());
    if (status == CL_MEM_OBJECT_ALLOCATION_FAILURE || status == CL_OUT_OF_RESOURCES ||
        status == CL_OUT_OF_HOST_MEMORY) {
      fail_for_device_memory(*this, object, bytes, std::nullopt);
    }
    context_.check(status, "allocate memory");
    return std::make_unique<ClBuffer>(context_, std::move(memory));
  }

  std::unique_ptr<Buffer> borrow(void* /*pointer*/, std::uint64_t /*bytes*/) override {
    fail_on(label(), "cannot fill another library's memory: only cuda and rocm can.");
  }

  std::unique_ptr<Lane> make_lane(std::size_t staging_bytes) override {
    return std::make_unique<ClLane>(context_, staging_bytes);
  }

  std::unique_ptr<Kernel> compile(std::string_view source, const std::string& entry) override {
    return std::make_unique<ClKernel>(context_, source, entry);
  }

  /// OpenCL cannot wait for a queue that it does not know of. Whoever makes one must finish it.
  void synchronize() override {}

  [[nodiscard]] unsigned multiprocessors() const override {
    return property<cl_uint>(context_.device, CL_DEVICE_MAX_COMPUTE_UNITS);
  }

 private:
  /// Drivers allocate on first use. This makes a shortage show before anything is read.
  [[nodiscard]] cl_int make_resident(cl_mem memory) const {
    cl_event event = nullptr;
    const cl_int status = api().clEnqueueMigrateMemObjects(context_.copies.get(), 1, &memory,
                                                           CL_MIGRATE_MEM_OBJECT_CONTENT_UNDEFINED,
                                                           0, nullptr, &event);
    if (status != CL_SUCCESS) return status;
    const Owned<cl_event> owned(event);
    return api().clWaitForEvents(1, &event);
  }

  Context context_;
};

}  // namespace

std::unique_ptr<Driver> open_driver(Backend backend, const DeviceInfo& info, cl_device_id device) {
  return std::make_unique<ClDriver>(backend, info, device);
}

}  // namespace shardwise::device::opencl
