#include <array>
#include <chrono>
#include <cmath>
#include <numeric>

#include "base/arithmetic.hpp"
#include "device/resources.hpp"
#include "shardwise/views.hpp"
#include "tools/selftest/probe_kernel.hpp"
#include "verbs/compare/arrays.hpp"

namespace shardwise {
namespace {

using Clock = std::chrono::steady_clock;

double seconds_since(Clock::time_point start) {
  return std::chrono::duration<double>(Clock::now() - start).count();
}

ProbeReport probe_cpu(const Device& device) {
  constexpr std::uint64_t n = 100'000;
  constexpr std::uint64_t expected = (n - 1) * n * (2 * n - 1) / 6;
  const auto memory = device::allocate(device, sizeof(std::uint64_t), "the probe");
  // Volatile, or the compiler would put the formula above in place of the loop.
  auto* sum = static_cast<volatile std::uint64_t*>(memory->handle());
  const auto start = Clock::now();
  *sum = 0;
  for (std::uint64_t i = 0; i < n; ++i) *sum = *sum + i * i;
  ProbeReport report{memory->owner(), {}, seconds_since(start), *sum};
  if (report.result != expected) {
    report.failure =
        fmt::format("CPU_PARITY_FAILED: the sum is {}, not {}.", report.result, expected);
  }
  return report;
}

ProbeReport probe_device(const Device& device) {
  constexpr std::uint32_t count = 262'144;
  std::vector<float> input(count);
  std::iota(input.begin(), input.end(), 0.0F);
  std::vector<float> expected(count);
  std::ranges::transform(input, expected.begin(), [](float x) { return 2 * x + 1; });

  const auto kernel = device::kernel(device, probe_source, probe_entry);
  const auto x = device::allocate(device, count * sizeof(float), "the probe");
  const auto y = device::allocate(device, count * sizeof(float), "the probe");
  const auto lane = device::lease_lane(device);
  // The memory may still hold an earlier probe's answer.
  std::vector<float> output(count, -1);
  device::copy_to_device(*lane, std::as_bytes(std::span(output)), *y, 0);

  const auto start = Clock::now();
  device::copy_to_device(*lane, std::as_bytes(std::span(input)), *x, 0);
  const std::uint32_t group_size = std::min(256U, kernel->largest_group());
  lane->launch(*kernel, {static_cast<std::uint32_t>(divide_up(count, group_size)), group_size},
               std::array<device::Argument, 3>{x.get(), y.get(), count});
  device::copy_from_device(*lane, *y, 0, std::as_writable_bytes(std::span(output)));
  const double seconds = seconds_since(start);

  const double sum = std::accumulate(output.begin(), output.end(), 0.0);
  ProbeReport report{
      y->owner(), {}, seconds, sum >= 0 && sum < 0x1p63 ? static_cast<std::uint64_t>(sum) : 0};
  const ArraySpec spec{Scalar::float32, {count}};
  const ArrayComparison found = compare_arrays(
      view(output.data(), spec), view(expected.data(), spec), {.tolerance = {.exact = true}});
  if (const auto first = found.first_mismatch) {
    report.failure = fmt::format(
        "CPU_PARITY_FAILED: {} of {} values differ from the CPU's. Value {} is {}, not {}.",
        found.mismatches, count, *first, output[*first], expected[*first]);
  }
  return report;
}

}  // namespace

ProbeReport probe(const Device& device) {
  ProbeReport report = device.backend() == Backend::cpu ? probe_cpu(device) : probe_device(device);
  if (auto mismatch = device::describe_mismatch(*device.driver(), report.owner))
    report.failure = std::move(mismatch);
  return report;
}

}  // namespace shardwise
