#include "array/strided.hpp"

#include <bit>
#include <cstdlib>
#include <utility>

#include "array/array_impl.hpp"
#include "array/box.hpp"
#include "array/descr.hpp"
#include "array/packed.hpp"
#include "base/arithmetic.hpp"
#include "shardwise/views.hpp"

namespace shardwise {
namespace {

/// When rows lie across the base, this much of each column is worth a system call.
constexpr std::uint64_t column_part_bytes = 16 * KiB;

/// Where a view's elements lie in its base, in bytes.
struct Geometry {
  Array base;
  std::int64_t offset;
  std::vector<std::int64_t> strides;
  /// Only for memory, whose base is its bare bytes.
  std::vector<Patch> to_native{};
};

/// The same walk with as few axes as possible.
Box simplify(const Shape& shape, const Geometry& geometry) {
  Box box{{}, geometry.offset};
  for (std::size_t i = 0; i < shape.size(); ++i) {
    const Axis axis{shape[i], geometry.strides[i]};
    if (axis.length == 1) continue;
    if (!box.axes.empty() &&
        box.axes.back().in_stride == axis.in_stride * static_cast<std::int64_t>(axis.length)) {
      box.axes.back() = {box.axes.back().length * axis.length, axis.in_stride};
    } else {
      box.axes.push_back(axis);
    }
  }
  return box;
}

class Strided final : public Derived {
 public:
  Strided(ArraySpec spec, Geometry geometry)
      : Derived(std::move(spec), geometry.base),
        geometry_(std::move(geometry)),
        whole_(simplify(this->spec().shape, geometry_)),
        is_run_(this->spec().bytes() == 0 ||
                (base().itemsize() == itemsize() && geometry_.to_native.empty() &&
                 (whole_.axes.empty() || (whole_.axes.size() == 1 &&
                                          std::cmp_equal(whole_.axes[0].in_stride, itemsize()))))) {
    if (!is_run_ && base().data() == nullptr) under_ = base().access(in_base(all()));
  }

  [[nodiscard]] const Geometry& geometry() const { return geometry_; }
  /// Whether its elements are neighbours in the base, in the same order.
  [[nodiscard]] bool is_run() const { return is_run_; }

  void read(std::span<const Piece> pieces, const Task& task) const override {
    if (is_run_) {
      std::vector<Piece> moved(pieces.begin(), pieces.end());
      for (Piece& piece : moved) piece.range = in_base(piece.range);
      return base().read(moved, task);
    }
    for (const Piece& piece : pieces) {
      for_each_box(whole_, piece, itemsize(), [&](const Box& box) {
        if (base().data() != nullptr) return copy_box(box, base().data(), itemsize());
        read_box(box, base(), under_, task);
      });
      apply_patches(geometry_.to_native, piece.out, piece.range.size(), itemsize());
    }
  }

  [[nodiscard]] Access access(ElementRange range) const override {
    if (is_run_) {
      Access access = base().access(in_base(range));
      for (ElementRange& run : access.sequential) run = {run.begin - start(), run.end - start()};
      return access;
    }
    Access access = under_;
    if (!access.sequential.empty()) access.sequential = {range};
    const auto size = [](std::int64_t stride) {
      return static_cast<std::uint64_t>(std::abs(stride));
    };
    const auto is_outside_rows = [&](const Axis& axis) {
      return size(axis.in_stride) > size(geometry_.strides.front());
    };
    if (base().data() != nullptr) return access;
    if (std::ranges::any_of(whole_.axes, is_outside_rows)) {
      const std::uint64_t step = std::max<std::uint64_t>(1, size(geometry_.strides.front()));
      access.batch_rows = std::min(spec().rows(), divide_up(column_part_bytes, step));
    } else if (!whole_.axes.empty()) {
      // A gap between lines is read too, or else costs a system call, which takes as long.
      const Axis& last = whole_.axes.back();
      const std::uint64_t line =
          itemsize() * (size(last.in_stride) == itemsize() ? last.length : 1);
      access.effort *= std::bit_floor(
          std::clamp<std::uint64_t>(whole_.extent(itemsize()).size() / spec().bytes(), 1,
                                    1 + under_.latency.gap_bytes / line));
    }
    return access;
  }

  [[nodiscard]] const std::byte* data() const override {
    return is_run_ && base().data() != nullptr ? base().data() + geometry_.offset : nullptr;
  }

  void locate(ElementRange range, std::vector<Extent>& extents) const override {
    if (!is_run_) fail_to_map(name(), "it is in Fortran order, or strided in another way");
    base().locate(in_base(range), extents);
  }

  void find_checks(ElementRange range, std::vector<CheckedRange>& found) const override {
    if (is_run_) base().find_checks(in_base(range), found);
  }

  void pack(Packer& out, ElementRange range) const override {
    out.put(ArrayTag::strided, spec(), geometry_.offset, geometry_.strides);
    base().pack(out, in_base(range));
  }

 private:
  [[nodiscard]] std::uint64_t start() const {
    return static_cast<std::uint64_t>(geometry_.offset) /
           std::max<std::size_t>(1, base().itemsize());
  }

  /// The least range of the base that holds these elements.
  [[nodiscard]] ElementRange in_base(ElementRange range) const {
    if (is_run_) return {start() + range.begin, start() + range.end};
    if (range.empty()) return {};
    ElementRange hull{max_size, 0};
    for_each_box(whole_, {range}, 0, [&](const Box& box) {
      const InputBytes bytes = box.extent(itemsize());
      hull = {std::min(hull.begin, bytes.begin / base().itemsize()),
              std::max(hull.end, bytes.end / base().itemsize())};
    });
    return hull;
  }

  Geometry geometry_;
  Box whole_;
  bool is_run_;
  /// Of the base, unless this is a run or in memory.
  Access under_;
};

/// An array that is no such view is its own base, in C order.
Geometry geometry_of(const Array& array) {
  if (const auto* view = dynamic_cast<const Strided*>(&array.impl())) return view->geometry();
  const Shape& shape = array.spec().shape;
  std::vector<std::int64_t> strides(shape.size());
  auto stride = static_cast<std::int64_t>(array.spec().dtype.itemsize());
  for (std::size_t i = shape.size(); i-- > 0;)
    strides[i] = std::exchange(stride, stride * static_cast<std::int64_t>(shape[i]));
  return {array, 0, std::move(strides)};
}

}  // namespace

Array strided(const Array& base, std::uint64_t offset, Shape shape,
              std::vector<std::int64_t> strides) {
  if (strides.size() != shape.size()) fail("there must be one stride for each axis.");
  ArraySpec spec{base.spec().dtype, std::move(shape)};
  std::uint64_t below = 0;
  std::uint64_t above = offset;
  for (std::size_t i = 0; i < strides.size() && spec.elements() > 0; ++i) {
    const auto step = static_cast<std::uint64_t>(strides[i]);
    std::uint64_t& reach = strides[i] < 0 ? below : above;
    reach = checked_add(reach, checked_multiply(spec.shape[i] - 1, strides[i] < 0 ? -step : step));
  }
  const std::uint64_t count = base.spec().elements();
  if (below > offset || above > count || (above == count && spec.elements() > 0))
    fail_on(base.impl().name(), "has {} elements, and a view reaches outside them.", count);

  const auto size = static_cast<std::int64_t>(spec.dtype.itemsize());
  const auto* view = dynamic_cast<const Strided*>(&base.impl());
  Geometry geometry = view != nullptr && view->is_run() ? view->geometry() : Geometry{base, 0, {}};
  geometry.offset += static_cast<std::int64_t>(offset) * size;
  for (std::size_t i = 0; i < strides.size(); ++i)
    strides[i] = spec.shape[i] > 1 && spec.elements() > 0 ? strides[i] * size : 0;
  geometry.strides = std::move(strides);
  return make_array<Strided>(std::move(spec), std::move(geometry));
}

Array slice(const Array& array, RowRange rows) {
  if (rows.begin > rows.end || rows.end > array.spec().rows()) {
    fail_on(array.impl().name(), "has {} rows, so {}:{} is out of range.", array.spec().rows(),
            rows.begin, rows.end);
  }
  ArraySpec spec = spec_of_rows(array, rows.size());
  Geometry geometry = geometry_of(array);
  if (!rows.empty())
    geometry.offset += static_cast<std::int64_t>(rows.begin) * geometry.strides.front();
  return make_array<Strided>(std::move(spec), std::move(geometry));
}

Array strided_view(const void* data, std::string_view type, Shape shape,
                   const std::vector<std::int64_t>& strides, std::shared_ptr<const void> owner) {
  if (strides.size() != shape.size()) fail("there must be one stride for each axis.");
  StoredType stored = parse_stored_type(type);
  ArraySpec spec{std::move(stored.dtype), std::move(shape)};
  Array plain = view(data, spec, owner);
  if (spec.bytes() == 0) return plain;
  Geometry geometry{plain, 0, strides, std::move(stored.to_native)};
  if (Strided(spec, geometry).is_run()) return plain;

  const InputBytes extent = simplify(spec.shape, geometry).extent(spec.dtype.itemsize());
  geometry.offset = -static_cast<std::int64_t>(extent.begin);
  geometry.base = view(static_cast<const std::byte*>(data) - geometry.offset,
                       {Scalar::uint8, {extent.size()}}, std::move(owner));
  return make_array<Strided>(std::move(spec), std::move(geometry));
}

Array unpack_strided(Unpacker& in) {
  auto spec = in.get<ArraySpec>();
  const auto offset = in.get<std::int64_t>();
  auto strides = in.get<std::vector<std::int64_t>>();
  return make_array<Strided>(std::move(spec),
                             Geometry{unpack_array(in), offset, std::move(strides)});
}

}  // namespace shardwise
