#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "device/driver.hpp"

// A driver's resources as the rest of the library holds them. Each keeps its driver alive, and is
// left alone by a forked child, in which the runtime cannot be called.

namespace shardwise::device {

/// The sizes that only a measurement on the device can settle. The `device-scan` benchmark varies
/// them. These values have not been measured on a GPU.
struct Tuning {
  /// Of a lane: large enough to reach a link's full speed, and small enough to be in the cache when
  /// it is copied.
  std::size_t staging_bytes = std::size_t{4} << 20;
  /// With two, a copy is over before its lane comes round again.
  unsigned lanes_per_worker = 2;
  /// Of a load onto one device. It bounds the pinned memory.
  unsigned most_workers = 16;
  /// In a launch of gp rows.
  unsigned groups_per_multiprocessor = 2;
};

Tuning tuning_of(const Device& device);
/// For the work that begins afterwards. The lanes that were kept are dropped.
void retune(const Device& device, const Tuning& tuning);

/// `bytes` may be 0.
std::shared_ptr<Buffer> allocate(const Device& device, std::uint64_t bytes,
                                 const std::string& object);

/// A lane with nothing pending. Pinning memory is slow, so when the last copy of the pointer goes,
/// the lane is drained and kept for the next user.
std::shared_ptr<Lane> lease_lane(const Device& device);

/// Compiled once for each device.
std::shared_ptr<const Kernel> kernel(const Device& device, std::string_view source,
                                     const std::string& entry);

/// Throws "DEVICE_MISMATCH: ...", unless `owner` is the device that was asked for.
void require_owner(const Device& device, const Owner& owner);

/// Copies any amount, through the lane's staging, and waits.
void copy_to_device(Lane& lane, std::span<const std::byte> bytes, const Buffer& to,
                    std::uint64_t offset);
void copy_from_device(Lane& lane, const Buffer& from, std::uint64_t offset,
                      std::span<std::byte> bytes);

}  // namespace shardwise::device
