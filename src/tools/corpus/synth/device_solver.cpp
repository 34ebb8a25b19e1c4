#include "tools/corpus/synth/device_solver.hpp"

#include <algorithm>
#include <array>
#include <cstring>

#include "base/arithmetic.hpp"
#include "base/os/fork_safe_mutex.hpp"
#include "device/resources.hpp"
#include "tools/corpus/synth/schur_kernel.hpp"

namespace shardwise::corpus {
namespace {

std::shared_ptr<const device::Kernel> compile_for(const Device& device) {
  if (!device.driver()->info().has_float64) {
    device::fail_unavailable(
        device.backend(),
        fmt::format("{} ({}) has no float64, which gp rows need.", device.label(), device.name()));
  }
  return device::kernel(device, schur_source, schur_entry);
}

std::uint32_t choose_group_size(const Device& device, const device::Kernel& kernel,
                                std::uint64_t length) {
  // A CPU runs a group's members one after another, and saves their registers at every barrier.
  if (device.driver()->info().is_cpu) return 1;
  constexpr std::uint64_t warp = 32;
  return static_cast<std::uint32_t>(
      std::min<std::uint64_t>({round_up(divide_up(length, schur_chunk), warp), schur_largest_group,
                               kernel.largest_group()}));
}

std::uint64_t bytes_per_recursion(std::uint64_t length) {
  return (3 + schur_notes) * length * sizeof(double);
}

/// Enough recursions to fill the device, unless their memory would be a large part of it.
std::uint64_t choose_batch_size(const Device& device, std::uint64_t length) {
  const device::Driver& driver = *device.driver();
  // Short rows have small groups, of which a multiprocessor holds more.
  const std::uint64_t sharing =
      std::clamp<std::uint64_t>(schur_chunk * schur_largest_group / length, 1, 8);
  const std::uint64_t to_fill =
      sharing * driver.multiprocessors() * device::tuning_of(device).groups_per_multiprocessor;
  return std::max<std::uint64_t>(
      1, std::min(to_fill, driver.info().memory / 256 / bytes_per_recursion(length)));
}

}  // namespace

DeviceSolver::DeviceSolver(Device device, std::uint64_t length, std::uint32_t group_size)
    : device_(std::move(device)),
      length_(length),
      batch_size_(choose_batch_size(device_, length)),
      kernel_(compile_for(device_)),
      group_size_(group_size != 0 ? group_size : choose_group_size(device_, *kernel_, length)) {
  // Together they stay within what a driver may keep once they are dropped.
  workspaces_.resize(std::clamp<std::uint64_t>(
      device_.driver()->info().memory / 64 / (batch_size_ * bytes_per_recursion(length)), 1, 64));
  for (Workspace& one : workspaces_) idle_.push_back(&one);
  const auto memory = take_workspace();
  owner_ = memory->outputs->owner();
  device::require_owner(device_, owner_);
  require_same_bits(*memory);
}

std::shared_ptr<DeviceSolver::Workspace> DeviceSolver::take_workspace() const {
  std::unique_lock lock(os::fork_safe_mutex<DeviceSolver>());
  returned_.wait(lock, [&] { return !idle_.empty(); });
  Workspace* const taken = idle_.back();
  idle_.pop_back();
  lock.unlock();
  std::shared_ptr<Workspace> memory(taken, [this](Workspace* done) {
    const std::lock_guard held(os::fork_safe_mutex<DeviceSolver>());
    idle_.push_back(done);
    returned_.notify_one();
  });
  if (memory->inputs) return memory;
  const auto allocate = [&](std::uint64_t doubles) {
    return device::allocate(device_, batch_size_ * doubles * sizeof(double), "a batch of gp rows");
  };
  try {
    *memory = {allocate(2 * length_), allocate(length_ + 1), allocate(schur_notes * length_)};
    return memory;
  } catch (const Error& error) {
    if (error.kind() != ErrorKind::out_of_memory) throw;
    fail_on(error.kind(), device_.label(),
            "has no memory left for another batch of gp rows.\nEach thread has one, so use fewer.");
  }
}

void DeviceSolver::solve_all(std::vector<GpPart*> parts) const {
  std::erase_if(parts, [](const GpPart* part) { return part->column.empty(); });
  (void)device_.driver();  // It refuses a forked child, which could wait here for ever.
  const auto memory = take_workspace();
  while (!parts.empty()) {
    const std::size_t count = std::min<std::size_t>(parts.size(), batch_size_);
    const auto failed = run(std::span(parts).last(count), *memory);
    parts.resize(parts.size() - count);
    for (GpPart* part : failed) {
      raise_floor(*part);
      parts.push_back(part);
    }
  }
}

std::vector<GpPart*> DeviceSolver::run(std::span<GpPart* const> parts,
                                       const Workspace& memory) const {
  const std::size_t n = parts.front()->column.size();
  const std::size_t row_bytes = n * sizeof(double);
  const auto lane = device::lease_lane(device_);
  const auto staging = lane->staging();
  // A launch may have more recursions than the staging holds.
  const std::size_t staged = staging.size() / (2 * row_bytes);
  for (std::size_t first = 0; first < parts.size(); first += staged) {
    const std::size_t count = std::min(staged, parts.size() - first);
    lane->finish();
    for (std::size_t i = 0; i < count; ++i) {
      std::memcpy(&staging[2 * i * row_bytes], parts[first + i]->column.data(), row_bytes);
      std::memcpy(&staging[(2 * i + 1) * row_bytes], parts[first + i]->z.data(), row_bytes);
    }
    lane->upload(staging.first(2 * count * row_bytes), *memory.inputs, 2 * first * row_bytes);
  }
  lane->launch(*kernel_, {static_cast<std::uint32_t>(parts.size()), group_size_},
               std::array<device::Argument, 4>{memory.inputs.get(), memory.outputs.get(),
                                               memory.notes.get(), static_cast<std::uint32_t>(n)});

  const std::size_t result_bytes = row_bytes + sizeof(double);
  std::vector<GpPart*> failed;
  for (std::size_t first = 0; first < parts.size(); first += staged) {
    const std::size_t count = std::min(staged, parts.size() - first);
    lane->download(*memory.outputs, first * result_bytes, staging.first(count * result_bytes));
    lane->finish();
    for (std::size_t i = 0; i < count; ++i) {
      double succeeded = 0;
      std::memcpy(parts[first + i]->x.data(), &staging[i * result_bytes], row_bytes);
      std::memcpy(&succeeded, &staging[i * result_bytes + row_bytes], sizeof succeeded);
      if (succeeded != 1) failed.push_back(parts[first + i]);
    }
  }
  return failed;
}

/// A driver that fuses, or rounds a quotient or a root loosely, would give plausible but other
/// rows.
void DeviceSolver::require_same_bits(const Workspace& memory) const {
  const std::size_t n = std::min<std::size_t>(length_, 1024);
  GpPart trial{.x = std::vector<double>(n)};
  for (std::size_t i = 0; i < n; ++i) {
    const auto lag = static_cast<double>(i);
    trial.column.push_back(1 / (1 + lag * lag / 50) + (i == 0 ? 1e-6 : 0));
    trial.z.push_back(static_cast<double>(i * i % 17) / 7 - 1);
  }
  GpPart expected = trial;
  solve(expected);
  const std::array parts{&trial};
  if (run(parts, memory).empty() && trial.x == expected.x) return;
  device::fail_unavailable(
      device_.backend(),
      fmt::format("{} ({}) does not round float64 as IEEE 754 says, so its gp rows would "
                  "differ from the CPU's.",
                  device_.label(), device_.name()));
}

}  // namespace shardwise::corpus
