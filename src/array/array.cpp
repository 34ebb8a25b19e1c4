#include "shardwise/array.hpp"
#include <algorithm>
#include <cstring>
#include "array/array_impl.hpp"
#include "array/descr.hpp"
#include "base/arithmetic.hpp"
#include "base/fail.hpp"
#include "shardwise/views.hpp"

namespace shardwise {
namespace {

class MemoryArray final : public Array::Impl {
 public:
  MemoryArray(const void* data, ArraySpec spec, std::shared_ptr<const void> owner)
      : Impl(std::move(spec)),
        data_(static_cast<const std::byte*>(data)),
        owner_(std::move(owner)) {}

  void read(std::span<const Piece> pieces, const Task& /*task*/) const override {
    for (const auto& [range, out] : pieces) {
      std::memcpy(out, data_ + range.begin * itemsize(), range.size() * itemsize());
    }
  }

  [[nodiscard]] std::string name() const override { return "the array in memory"; }
  [[nodiscard]] const std::byte* data() const override { return data_; }

 private:
  const std::byte* data_;
  std::shared_ptr<const void> owner_;
};

}  // namespace

std::uint64_t ArraySpec::row_elements() const {
  std::uint64_t count = 1;
  for (std::size_t axis = 1; axis < shape.size(); ++axis) {
    count = checked_multiply(count, shape[axis]);
  }
  return count;
}

std::uint64_t ArraySpec::elements() const { return checked_multiply(rows(), row_elements()); }

std::uint64_t ArraySpec::bytes() const { return checked_multiply(elements(), dtype.itemsize()); }

Array::Impl::Impl(ArraySpec spec) : spec_(std::move(spec)), row_elements_(spec_.row_elements()) {
  if (spec_.shape.size() > max_axes) {
    fail("a shape has {} axes, and the limit is {}.", spec_.shape.size(), max_axes);
  }
  // As in NumPy, an axis of length 0 does not excuse the others.
  std::uint64_t bytes = std::max<std::uint64_t>(itemsize(), 1);
  for (const std::uint64_t length : spec_.shape) {
    bytes = checked_multiply(bytes, std::max<std::uint64_t>(length, 1));
  }
}

void Array::Impl::read_one(ElementRange range, std::byte* out, const Task& task) const {
  if (range.empty() || itemsize() == 0) return;
  const Piece piece{range, out};
  read({&piece, 1}, task);
}

void Array::Impl::pack(Packer& /*out*/, ElementRange /*range*/) const {
  fail_on(name(), "cannot be handed to another process.");
}

void Array::Impl::locate(ElementRange /*range*/, std::vector<Extent>& /*extents*/) const {
  fail_to_map(name(), "its elements are not stored in files as they are wanted");
}

void fail_to_map(const std::string& object, std::string_view reason) {
  fail_on(object,
          "cannot be mapped: {}.\nLoad it without mmap, or write a copy that can be mapped with "
          "`shardwise reshard` or `save`.",
          reason);
}

const ArraySpec& Array::spec() const noexcept { return impl_->spec(); }

std::vector<ShardInfo> Array::shards() const { return impl_->shards(); }

void Array::read(ElementRange range, std::span<std::byte> out) const {
  if (range.begin > range.end || range.end > impl_->all().end) {
    fail("elements {}:{} are out of range for an array of {}.", range.begin, range.end,
         impl_->all().end);
  }
  const std::uint64_t bytes = range.size() * impl_->itemsize();
  if (out.size() != bytes) fail("the buffer has {} bytes, but {} are needed.", out.size(), bytes);
  impl_->read_one(range, out.data(), {});
}

Array view(const void* data, ArraySpec spec, std::shared_ptr<const void> owner) {
  if (data == nullptr && spec.bytes() > 0) fail("the array's data is a null pointer.");
  return make_array<MemoryArray>(data, std::move(spec), std::move(owner));
}

}  // namespace shardwise
