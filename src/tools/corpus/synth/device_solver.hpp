#pragma once

#include <condition_variable>
#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "device/driver.hpp"
#include "tools/corpus/synth/gp.hpp"

namespace shardwise::corpus {

/// Runs the recursions of rows of one length on a device, to the same bits as the CPU. It is
/// thread-safe, and each caller's batch runs beside the others.
class DeviceSolver {
 public:
  /// Refuses a device that lacks float64, or whose arithmetic differs from the CPU's on a trial.
  /// A `group_size` of 0 means whatever suits the device.
  DeviceSolver(Device device, std::uint64_t length, std::uint32_t group_size = 0);

  [[nodiscard]] const Device& device() const { return device_; }
  /// Of the memory in which the results are made.
  [[nodiscard]] const Owner& owner() const { return owner_; }
  /// How many recursions one launch takes.
  [[nodiscard]] std::uint64_t batch_size() const { return batch_size_; }

  /// What `solve` does to each.
  void solve_all(std::vector<GpPart*> parts) const;

 private:
  struct Workspace {
    std::shared_ptr<device::Buffer> inputs, outputs, notes;
  };

  /// Waits for one to be idle, which it is again when the pointer is dropped.
  [[nodiscard]] std::shared_ptr<Workspace> take_workspace() const;
  /// Returns the parts whose recursion failed. They all have one length, at most the solver's.
  [[nodiscard]] std::vector<GpPart*> run(std::span<GpPart* const> parts,
                                         const Workspace& memory) const;
  void require_same_bits(const Workspace& memory) const;

  Device device_;
  std::uint64_t length_;
  std::uint64_t batch_size_;
  std::shared_ptr<const device::Kernel> kernel_;
  std::uint32_t group_size_;
  Owner owner_;
  /// Each gets its memory when it is first taken, and keeps it between batches.
  std::vector<Workspace> workspaces_;
  mutable std::vector<Workspace*> idle_;
  mutable std::condition_variable returned_;
};

}  // namespace shardwise::corpus
