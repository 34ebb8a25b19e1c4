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

/// A device's share of a load. Destroying it waits for its copies.
class Destination {
 public:
  Destination(Device device, std::shared_ptr<device::Buffer> buffer, ElementRange range,
              std::uint64_t workers)
      : device_(std::move(device)),
        buffer_(std::move(buffer)),
        range_(range),
        tuning_(device::tuning_of(device_)),
        unmade_lanes_(tuning_.lanes_per_worker *
                      std::min<std::uint64_t>(workers, tuning_.most_workers)) {}

  [[nodiscard]] const device::Tuning& tuning() const { return tuning_; }

  void fill(const Array::Impl& source, ElementRange tile, const Task& task) {
    const ElementRange part = intersect(tile, range_);
    if (part.empty()) return;
    const std::uint64_t offset = (part.begin - range_.begin) * source.itemsize();
    if (device_.backend() == Backend::cpu) {  // Here the destination is its own staging.
      source.read_one(part, static_cast<std::byte*>(buffer_->handle()) + offset, task);
      return;
    }
    auto lane = next_lane();
    lane->finish();
    const std::uint64_t size = part.size() * source.itemsize();
    if (size <= lane->staging().size()) {
      source.read_one(part, lane->staging().data(), task);
      lane->upload(lane->staging().first(size), *buffer_, offset);
    } else {  // Elements of an odd size may overhang the staging.
      device::copy_to_device(*lane, Tile(source, part, task).bytes(), *buffer_, offset);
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
  std::shared_ptr<device::Buffer> buffer_;
  ElementRange range_;
  device::Tuning tuning_;
  std::mutex mutex_;
  std::uint64_t unmade_lanes_;
  std::deque<std::shared_ptr<device::Lane>> lanes_;  // After the buffer, so drained before it goes.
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

void fill(const Array& array, std::deque<Destination>& destinations, const Execution& execution) {
  const Array::Impl& source = array.impl();
  const auto count = static_cast<unsigned>(destinations.size());
  const Access access = source.access(source.all());
  require_method_applies(source, execution.settings);
  const device::Tuning& tuning = destinations.front().tuning();
  Execution bounded = access.latency.with_threads(execution);
  bounded.threads = std::min(os::thread_count(bounded), count * tuning.most_workers);
  const auto fill_tile = [&](ElementRange tile, const Task& task) {
    for (Destination& destination : destinations) destination.fill(source, tile, task);
  };
  for_each_tile(source.spec(), access, {tuning.staging_bytes, tuning.staging_bytes}, bounded,
                "reading", fill_tile, execution.settings);
  for (Destination& destination : destinations) destination.finish();
}

void fill_one(const Array& array, const Device& device, std::shared_ptr<device::Buffer> buffer,
              const Execution& execution) {
  if (device.backend() == Backend::cpu) {
    load_into(array, {static_cast<std::byte*>(buffer->handle()), array.spec().bytes()}, execution);
    return;
  }
  std::deque<Destination> destinations;
  destinations.emplace_back(device, std::move(buffer), array.impl().all(),
                            os::thread_count(execution));
  fill(array, destinations, execution);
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
  const ReleaseOnFailure release({&device, 1});
  const auto buffer = device::allocate(device, array.spec().bytes(), array.impl().name());
  device::require_owner(device, buffer->owner());
  fill_one(array, device, buffer, execution);
  return {array.spec(), device, buffer};
}

DeviceArray load(const Array& array, const Device& device, const LoadSettings& settings,
                 const Execution& execution) {
  return load(array, device, with_settings(execution, settings));
}

void load_into(const Array& array, const Device& device, void* out, std::uint64_t bytes,
               const Execution& execution) {
  if (bytes != array.spec().bytes()) {
    fail("the destination has {} bytes, but the array has {}.", bytes, array.spec().bytes());
  }
  if (bytes == 0) return;
  std::shared_ptr<device::Buffer> buffer = device.driver()->borrow(out, bytes);
  device.driver()->synchronize();
  fill_one(array, device, std::move(buffer), execution);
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
    destinations.emplace_back(devices[i], buffer,
                              ElementRange{rows.begin * width, rows.end * width},
                              divide_up(os::thread_count(execution), devices.size()));
  }
  fill(array, destinations, execution);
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
