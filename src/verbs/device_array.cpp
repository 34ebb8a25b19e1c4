#include "shardwise/device_array.hpp"

#include "array/array_impl.hpp"
#include "device/resources.hpp"
#include "shardwise/views.hpp"

namespace shardwise {
namespace {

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
