// A worker takes the lane that has waited longest, reads a tile into its pinned staging, queues the
// copy and moves on.

#include <deque>
#include <exception>
#include <mutex>
#include "array/array_impl.hpp"
#include "base/os/workers.hpp"
#include "device/resources.hpp"
#include "shardwise/device_array.hpp"
#include "shardwise/load.hpp"
#include "shardwise/views.hpp"
#include "verbs/tiles.hpp"

namespace shardwise {
namespace {

/// Elements of one of the arrays, and the memory that is to hold them.
struct Target {
  std::shared_ptr<device::Buffer> buffer;
  ElementRange range;
};

/// A device's share of a load. Destroying it waits for its copies.
class Destination {
 public:
  /// There is a target for each array.
  Destination(Device device, std::vector<Target> targets, std::uint64_t workers)
      : device_(std::move(device)),
        targets_(std::move(targets)),
        tuning_(device::tuning_of(device_)),
        unmade_lanes_(tuning_.lanes_per_worker *
                      std::min<std::uint64_t>(workers, tuning_.most_workers)) {}

  [[nodiscard]] const device::Tuning& tuning() const { return tuning_; }

  void fill(std::size_t array, const Array::Impl& source, ElementRange tile, const Task& task) {
    const auto& [buffer, range] = targets_[array];
    const ElementRange part = intersect(tile, range);
    if (part.empty()) return;
    const std::uint64_t offset = (part.begin - range.begin) * source.itemsize();
    if (device_.backend() == Backend::cpu) {  // Here the destination is its own staging.
      source.read_one(part, static_cast<std::byte*>(buffer->handle()) + offset, task);
      return;
    }
    auto lane = next_lane();
    lane->finish();
    const std::uint64_t size = part.size() * source.itemsize();
    if (size <= lane->staging().size()) {
      source.read_one(part, lane->staging().data(), task);
      lane->upload(lane->staging().first(size), *buffer, offset);
    } else {  // Elements of an odd size may overhang the staging.
      device::copy_to_device(*lane, Tile(source, part, task).bytes(), *buffer, offset);
    }
    const std::lock_guard lock(mutex_);
    lanes_.push_back(std::move(lane));
  }

  void finish() {
    for (const auto& lane : lanes_) lane->finish();
  }

 private:
  std::shared_ptr<device::Lane> next_lane() {
    std::unique_lock lock(mutex_);
    if (unmade_lanes_ == 0 && !lanes_.empty()) {
      auto lane = std::move(lanes_.front());
      lanes_.pop_front();
      return lane;
    }
    unmade_lanes_ -= unmade_lanes_ > 0 ? 1 : 0;
    lock.unlock();
    return device::lease_lane(device_);
  }

  Device device_;
  std::vector<Target> targets_;
  device::Tuning tuning_;
  std::mutex mutex_;
  std::uint64_t unmade_lanes_;
  std::deque<std::shared_ptr<device::Lane>>
      lanes_;  // After the buffers, so drained before they go.
};

/// A load that fails leaves no array whose end could free its memory, so this does.
class ReleaseOnFailure {
 public:
  explicit ReleaseOnFailure(std::span<const Device> devices) {
    for (const Device& device : devices) drivers_.push_back(device.driver());
  }
  ReleaseOnFailure(const ReleaseOnFailure&) = delete;
  ReleaseOnFailure& operator=(const ReleaseOnFailure&) = delete;
  ~ReleaseOnFailure() {
    if (std::uncaught_exceptions() == exceptions_) return;
    for (const auto& driver : drivers_) driver->release_memory();
  }

 private:
  std::vector<std::shared_ptr<device::Driver>> drivers_;
  int exceptions_ = std::uncaught_exceptions();
};

void fill(std::span<const Array> arrays, std::deque<Destination>& destinations,
          const Execution& execution) {
  const auto count = static_cast<unsigned>(destinations.size());
  const std::vector<ArrayCosts> costs = costs_of(arrays);
  Latency latency;
  for (const ArrayCosts& one : costs) latency = latency.with(one.access.latency);
  for (const Array& array : arrays) require_method_applies(array.impl(), execution.settings);
  const device::Tuning& tuning = destinations.front().tuning();
  Execution bounded = latency.with_threads(execution);
  bounded.threads = std::min(os::thread_count(bounded), count * tuning.most_workers);
  const auto fill_tile = [&](std::size_t i, ElementRange tile, const Task& task) {
    for (Destination& destination : destinations) destination.fill(i, arrays[i].impl(), tile, task);
  };
  for_each_tile(costs, {tuning.staging_bytes, tuning.staging_bytes}, bounded, "reading", fill_tile,
                execution.settings);
  for (Destination& destination : destinations) destination.finish();
}

void fill_whole(std::span<const Array> arrays, const Device& device, std::vector<Target> targets,
                const Execution& execution) {
  if (device.backend() == Backend::cpu) {
    std::vector<std::span<std::byte>> out;
    out.reserve(arrays.size());
    for (std::size_t i = 0; i < arrays.size(); ++i)
      out.emplace_back(static_cast<std::byte*>(targets[i].buffer->handle()),
                       arrays[i].spec().bytes());
    return read_all(arrays, out, execution);
  }
  std::deque<Destination> destinations;
  destinations.emplace_back(device, std::move(targets), os::thread_count(execution));
  fill(arrays, destinations, execution);
}

std::vector<DeviceArray> load_all(std::span<const Array> arrays, const Device& device,
                                  const Execution& execution) {
  const ReleaseOnFailure release({&device, 1});
  std::vector<DeviceArray> loaded;
  std::vector<Target> targets;
  for (const Array& array : arrays) {
    auto buffer = device::allocate(device, array.spec().bytes(), array.impl().name());
    device::require_owner(device, buffer->owner());
    loaded.emplace_back(array.spec(), device, buffer);
    targets.push_back({std::move(buffer), array.impl().all()});
  }
  fill_whole(arrays, device, std::move(targets), execution);
  return loaded;
}

void load_all_into(std::span<const Array> arrays, const Device& device,
                   std::span<const std::span<std::byte>> out, const Execution& execution) {
  require_room(arrays, out);
  std::vector<Array> wanted;
  std::vector<Target> targets;
  for (std::size_t i = 0; i < arrays.size(); ++i) {
    if (out[i].empty()) continue;
    wanted.push_back(arrays[i]);
    targets.push_back(
        {device.driver()->borrow(out[i].data(), out[i].size()), arrays[i].impl().all()});
  }
  if (wanted.empty()) return;
  device.driver()->synchronize();
  fill_whole(wanted, device, std::move(targets), execution);
}

class OnDevice final : public Array::Impl {
 public:
  OnDevice(ArraySpec spec, Device device, std::shared_ptr<device::Buffer> buffer)
      : Impl(std::move(spec)), device_(std::move(device)), buffer_(std::move(buffer)) {}

  void read(std::span<const Piece> pieces, const Task& /*task*/) const override {
    const auto lane = device::lease_lane(device_);
    for (const auto& [range, out] : pieces) {
      device::copy_from_device(*lane, *buffer_, range.begin * itemsize(),
                               {out, range.size() * itemsize()});
    }
  }

  [[nodiscard]] std::string name() const override { return "the array on " + device_.label(); }

 private:
  Device device_;
  std::shared_ptr<device::Buffer> buffer_;
};

}  // namespace

DeviceArray load(const Array& array, const Device& device, const Execution& execution) {
  return load_all({&array, 1}, device, execution).front();
}

std::vector<DeviceArray> load(const ArraySet& set, const Device& device,
                              const Execution& execution) {
  return load_all(set.arrays(execution), device, execution);
}

DeviceArray load(const Array& array, const Device& device, const LoadSettings& settings,
                 const Execution& execution) {
  return load(array, device, with_settings(execution, settings));
}

void load_into(const Array& array, const Device& device, void* out, std::uint64_t bytes,
               const Execution& execution) {
  const std::span memory(static_cast<std::byte*>(out), bytes);
  load_all_into({&array, 1}, device, {&memory, 1}, execution);
}

void load_into(const ArraySet& set, const Device& device, std::span<const std::span<std::byte>> out,
               const Execution& execution) {
  load_all_into(set.arrays(execution), device, out, execution);
}

std::vector<DeviceTile> load_tiles(const Array& array, const std::vector<Device>& devices,
                                   const Execution& execution) {
  if (devices.empty()) fail("the list of devices is empty.");
  const std::uint64_t width = array.impl().row_elements();
  const auto counts = plan_cuts(array.spec(), devices.size(), 1);
  const ReleaseOnFailure release(devices);
  std::vector<DeviceTile> tiles;
  std::deque<Destination> destinations;
  RowRange rows;
  for (std::size_t i = 0; i < devices.size(); ++i) {
    rows = {rows.end, rows.end + counts[i]};
    const ArraySpec spec = slice(array, rows).spec();
    const auto buffer =
        device::allocate(devices[i], spec.bytes(), "a tile of " + array.impl().name());
    device::require_owner(devices[i], buffer->owner());
    tiles.push_back({rows.begin, {spec, devices[i], buffer}});
    destinations.emplace_back(devices[i],
                              std::vector<Target>{{buffer, {rows.begin * width, rows.end * width}}},
                              divide_up(os::thread_count(execution), devices.size()));
  }
  fill({&array, 1}, destinations, execution);
  return tiles;
}

void* DeviceArray::handle() const {
  std::ignore = device_.driver();  // Throws after a fork.
  return buffer_->handle();
}

Owner DeviceArray::owner() const {
  std::ignore = device_.driver();
  return buffer_->owner();
}

Array DeviceArray::array() const {
  if (device_.backend() == Backend::cpu) return view(buffer_->handle(), spec_, buffer_);
  device_.driver()->synchronize();
  return make_array<OnDevice>(spec_, device_, buffer_);
}

}  // namespace shardwise
