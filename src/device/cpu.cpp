#include <unistd.h>

#include <cstring>

#include "base/fail.hpp"
#include "base/os/file.hpp"
#include "base/os/memory.hpp"
#include "base/text.hpp"
#include "device/driver.hpp"

namespace shardwise::device {
namespace {

DeviceInfo describe_cpu() {
  std::string name = "CPU";
  try {
    // The first core's entry is enough, and the whole file is slow to make on a large machine.
    std::string text(4096, '\0');
    text.resize(
        os::File::open("/proc/cpuinfo").read_at(0, std::as_writable_bytes(std::span(text))));
    if (const std::size_t at = text.find("model name"); at != std::string::npos) {
      const std::size_t begin = text.find(':', at) + 1;
      name = trim(std::string_view(text).substr(begin, text.find('\n', begin) - begin));
    }
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch): a sandbox may hide the file
  }
  return {0, name, static_cast<std::uint64_t>(::sysconf(_SC_PHYS_PAGES)) * os::page_size(), true,
          true};
}

class HostBuffer final : public Buffer {
 public:
  HostBuffer(const Driver& driver, std::shared_ptr<void> memory)
      : driver_(driver), memory_(std::move(memory)) {}

  [[nodiscard]] void* handle() const override { return memory_.get(); }
  [[nodiscard]] Owner owner() const override { return {Backend::cpu, 0, driver_.info().name}; }

 private:
  const Driver& driver_;
  std::shared_ptr<void> memory_;
};

[[noreturn]] void fail_for_kernel() { fail("the cpu back end runs native code, not kernels."); }

class HostLane final : public Lane {
 public:
  explicit HostLane(std::size_t size) : memory_(os::allocate(size, "a buffer")), size_(size) {}

  [[nodiscard]] std::span<std::byte> staging() override { return {memory_.get(), size_}; }
  void upload(std::span<const std::byte> bytes, const Buffer& to, std::uint64_t offset) override {
    std::memcpy(static_cast<std::byte*>(to.handle()) + offset, bytes.data(), bytes.size());
  }
  void download(const Buffer& from, std::uint64_t offset, std::span<std::byte> bytes) override {
    std::memcpy(bytes.data(), static_cast<const std::byte*>(from.handle()) + offset, bytes.size());
  }
  void launch(const Kernel& /*kernel*/, Grid /*grid*/,
              std::span<const Argument> /*arguments*/) override {
    fail_for_kernel();
  }
  void finish() override {}

 private:
  std::shared_ptr<std::byte> memory_;
  std::size_t size_;
};

class CpuDriver final : public Driver {
 public:
  explicit CpuDriver(const DeviceInfo& info) : Driver(Backend::cpu, info) {}

  std::unique_ptr<Buffer> allocate(std::uint64_t bytes, const std::string& object) override {
    return std::make_unique<HostBuffer>(*this, os::allocate(bytes, object));
  }
  std::unique_ptr<Buffer> borrow(void* pointer, std::uint64_t /*bytes*/) override {
    return std::make_unique<HostBuffer>(*this,
                                        std::shared_ptr<void>(std::shared_ptr<void>(), pointer));
  }
  std::unique_ptr<Lane> make_lane(std::size_t staging_bytes) override {
    return std::make_unique<HostLane>(staging_bytes);
  }
  std::unique_ptr<Kernel> compile(std::string_view /*source*/,
                                  const std::string& /*entry*/) override {
    fail_for_kernel();
  }
  void synchronize() override {}
};

class CpuRuntime final : public Runtime {
 public:
  [[nodiscard]] std::vector<DeviceInfo> devices() const override { return {info_}; }
  [[nodiscard]] std::unique_ptr<Driver> open(unsigned /*index*/) const override {
    return std::make_unique<CpuDriver>(info_);
  }

 private:
  DeviceInfo info_ = describe_cpu();
};

}  // namespace

std::unique_ptr<Runtime> open_cpu_runtime() { return std::make_unique<CpuRuntime>(); }

}  // namespace shardwise::device
