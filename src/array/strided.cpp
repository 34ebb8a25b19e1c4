#include "array/strided.hpp"

#include <cstring>
#include <ranges>

#include "array/array_impl.hpp"
#include "array/descr.hpp"
#include "array/patches.hpp"
#include "base/fail.hpp"
#include "shardwise/views.hpp"
#include "simd/transpose.hpp"

namespace shardwise {
namespace {

struct Axis {
  std::uint64_t length;
  std::int64_t stride;
};

/// The same walk through memory with as few axes as possible, and at least two.
std::vector<Axis> simplify(const ArraySpec& spec, const std::vector<std::int64_t>& strides) {
  std::vector<Axis> axes;
  for (std::size_t i = 0; i < strides.size(); ++i) {
    const Axis axis{spec.shape[i], strides[i]};
    if (axis.length == 1) continue;
    if (!axes.empty() &&
        axes.back().stride == axis.stride * static_cast<std::int64_t>(axis.length)) {
      axes.back() = {axes.back().length * axis.length, axis.stride};
    } else {
      axes.push_back(axis);
    }
  }
  while (axes.size() < 2) {
    axes.insert(axes.begin(), {1, static_cast<std::int64_t>(spec.dtype.itemsize())});
  }
  return axes;
}

template <std::size_t Size>
void copy_every(std::int64_t stride, const std::byte* in, std::uint64_t count, std::size_t itemsize,
                std::byte* out) {
  const std::size_t size = Size == 0 ? itemsize : Size;
  for (std::uint64_t i = 0; i < count; ++i) {
    std::memcpy(out + i * size, in + static_cast<std::int64_t>(i) * stride, size);
  }
}

class StridedArray final : public Array::Impl {
 public:
  StridedArray(const void* data, ArraySpec spec, std::vector<Axis> axes,
               std::vector<Patch> to_native, std::shared_ptr<const void> owner)
      : Impl(std::move(spec)),
        data_(static_cast<const std::byte*>(data)),
        axes_(std::move(axes)),
        to_native_(std::move(to_native)),
        owner_(std::move(owner)) {}

  void read(std::span<const Piece> pieces, const Task& /*task*/) const override {
    for (const auto& [range, out] : pieces) {
      for (std::uint64_t at = range.begin; at < range.end;) {
        at += copy_some({at, range.end}, out + (at - range.begin) * itemsize());
      }
      apply_patches(to_native_, out, range.size(), itemsize());
    }
  }

  [[nodiscard]] std::string name() const override { return "the array in memory"; }

 private:
  /// Copies one line along the last axis, or several if they are transposed. Returns how much.
  std::uint64_t copy_some(ElementRange range, std::byte* out) const {
    const Axis inner = axes_.back();
    const Axis outer = axes_[axes_.size() - 2];
    const auto size = static_cast<std::int64_t>(itemsize());
    const std::byte* in = address_of(range.begin);
    const std::uint64_t count = std::min(range.size(), inner.length - range.begin % inner.length);
    if (inner.stride == size) {
      std::memcpy(out, in, count * itemsize());
      return count;
    }
    if (outer.stride == size && inner.stride > 0 && count == inner.length) {
      const std::uint64_t lines =
          std::min(range.size() / count, outer.length - range.begin / count % outer.length);
      simd::transpose(
          {itemsize(), lines, count, static_cast<std::size_t>(inner.stride), count * itemsize()},
          in, out);
      return lines * count;
    }
    const auto copy = size == 1   ? copy_every<1>
                      : size == 2 ? copy_every<2>
                      : size == 4 ? copy_every<4>
                      : size == 8 ? copy_every<8>
                                  : copy_every<0>;
    copy(inner.stride, in, count, itemsize(), out);
    return count;
  }

  [[nodiscard]] const std::byte* address_of(std::uint64_t element) const {
    std::int64_t offset = 0;
    for (const Axis& axis : std::views::reverse(axes_)) {
      offset += static_cast<std::int64_t>(element % axis.length) * axis.stride;
      element /= axis.length;
    }
    return data_ + offset;
  }

  const std::byte* data_;
  std::vector<Axis> axes_;
  std::vector<Patch> to_native_;
  std::shared_ptr<const void> owner_;
};

}  // namespace

Array strided_view(const void* data, std::string_view type, Shape shape,
                   const std::vector<std::int64_t>& strides, std::shared_ptr<const void> owner) {
  if (strides.size() != shape.size()) fail("there must be one stride for each axis.");
  StoredType stored = parse_stored_type(type);
  ArraySpec spec{std::move(stored.dtype), std::move(shape)};
  auto axes = simplify(spec, strides);
  const bool contiguous = axes.size() == 2 && axes[0].length == 1 &&
                          axes[1].stride == static_cast<std::int64_t>(spec.dtype.itemsize());
  if (spec.bytes() == 0 || (contiguous && stored.to_native.empty())) {
    return view(data, std::move(spec), std::move(owner));
  }
  return make_array<StridedArray>(data, std::move(spec), std::move(axes),
                                  std::move(stored.to_native), std::move(owner));
}

}  // namespace shardwise
