#include "device/driver.hpp"

#include <array>

#include "base/fail.hpp"
#include "base/text.hpp"

namespace shardwise {

std::string_view backend_name(Backend backend) {
  constexpr std::array<std::string_view, 5> names{"cpu", "cuda", "rocm", "xpu", "opencl"};
  return names.at(static_cast<std::size_t>(backend));
}

namespace device {

std::string label_of(Backend backend, unsigned index) {
  return backend == Backend::cpu ? "cpu" : fmt::format("{}:{}", backend_name(backend), index);
}

std::string Driver::label() const { return label_of(backend_, info_.index); }

std::string describe(const Owner& owner) {
  return fmt::format("{} ({})", label_of(owner.backend, owner.index), owner.name);
}

std::optional<std::string> describe_mismatch(const Driver& driver, const Owner& owner) {
  if (owner.backend == driver.backend() && owner.index == driver.info().index) return std::nullopt;
  return fmt::format("DEVICE_MISMATCH: requested={} actual={}", driver.label(), describe(owner));
}

void fail_unavailable(Backend backend, std::string_view reason) {
  constexpr std::array<std::string_view, 5> codes{"CPU", "NVIDIA_CUDA", "AMD_ROCM", "INTEL_XPU",
                                                  "OPENCL"};
  throw Error(
      ErrorKind::backend_unavailable,
      fmt::format("{}_UNAVAILABLE: {}", codes.at(static_cast<std::size_t>(backend)), reason),
      std::string(backend_name(backend)));
}

void fail_for_device_memory(const Driver& driver, const std::string& object, std::uint64_t bytes,
                            std::optional<std::uint64_t> room) {
  const bool may_be_cached =
      (driver.backend() == Backend::cuda || driver.backend() == Backend::rocm) &&
      bytes <= driver.info().memory;
  fail_on(ErrorKind::out_of_memory, object,
          "needs {} of memory on {} ({}), which has room for {}.\nLoad fewer rows (rows=, --rows), "
          "cast to a smaller dtype, or spread it over several devices (load_tiles).{}",
          format_bytes(bytes), driver.label(), driver.info().name,
          room ? format_bytes(*room) : "less",
          may_be_cached ? "\nPyTorch keeps the memory of tensors that are gone. Free it with "
                          "torch.cuda.empty_cache(), or load into a tensor with out=."
                        : "");
}

}  // namespace device
}  // namespace shardwise
