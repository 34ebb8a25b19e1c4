#include "array/strided.hpp"

#include <algorithm>
#include <bit>
#include <cstdlib>
#include <optional>
#include <ranges>
#include <utility>

#include "array/array_impl.hpp"
#include "array/box.hpp"
#include "array/descr.hpp"
#include "array/packed.hpp"
#include "array/read_ahead.hpp"
#include "array/scattered.hpp"
#include "base/arithmetic.hpp"
#include "base/text.hpp"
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

/// Whether the elements are neighbours in the base, in the same order.
bool makes_run(const ArraySpec& spec, const Geometry& geometry, const Box& whole) {
  const std::size_t itemsize = spec.dtype.itemsize();
  return spec.bytes() == 0 ||
         (geometry.base.impl().itemsize() == itemsize && geometry.to_native.empty() &&
          (whole.axes.empty() ||
           (whole.axes.size() == 1 && std::cmp_equal(whole.axes[0].in_stride, itemsize))));
}

/// Whether a walk in C order never goes back in the base.
bool ascends(const Box& whole) {
  std::int64_t spanned = 0;
  for (const Axis& axis : std::views::reverse(whole.axes)) {
    if (axis.in_stride <= spanned) return false;
    spanned += static_cast<std::int64_t>(axis.length - 1) * axis.in_stride;
  }
  return true;
}

/// Whether it has every element from its lowest to its highest.
bool is_dense(const Box& whole, std::size_t itemsize) {
  std::vector<Axis> axes = whole.axes;
  std::ranges::sort(axes, {}, &Axis::step);
  std::uint64_t covered = itemsize;
  for (const Axis& axis : axes) {
    if (axis.step() > covered) return false;
    covered += (axis.length - 1) * axis.step();
  }
  return true;
}

Array view_at(const DType& dtype, Geometry geometry, std::span<const Positions> axes);

class Strided final : public Derived {
 public:
  Strided(ArraySpec spec, Geometry geometry)
      : Derived(std::move(spec), geometry.base),
        geometry_(std::move(geometry)),
        whole_(simplify(this->spec().shape, geometry_)),
        is_run_(makes_run(this->spec(), geometry_, whole_)) {
    if (!is_run_ && base().data() == nullptr) under_ = base().access(in_base(all()));
  }

  [[nodiscard]] const Geometry& geometry() const { return geometry_; }
  [[nodiscard]] bool is_run() const { return is_run_; }
  /// Whether each read of a part may cost a pass over the base.
  [[nodiscard]] bool rewinds() const { return under_.latency.wants_order && !ascends(whole_); }

  void read(std::span<const Piece> pieces, const Task& task) const override {
    if (is_run_) {
      std::vector<Piece> moved(pieces.begin(), pieces.end());
      for (Piece& piece : moved) piece.range = in_base(piece.range);
      return base().read(moved, task);
    }
    // Scattered windows go to the base as one batch, so that a file is opened once for them all.
    const bool batches = pieces.size() > 1 && base().data() == nullptr &&
                         !under_.latency.wants_order && !whole_.axes.empty() &&
                         std::cmp_equal(whole_.axes.back().in_stride, itemsize());
    std::vector<Piece> batch;
    if (batches) batch.reserve(pieces.size());
    for (const Piece& piece : pieces) {
      if (batches && is_in_one_line(piece.range)) {
        const std::uint64_t first = position_in_base(piece.range.begin);
        batch.push_back({{first, first + piece.range.size()}, piece.out});
        continue;
      }
      for_each_box(whole_, piece, itemsize(), [&](const Box& box) {
        if (base().data() != nullptr) return copy_box(box, base().data(), itemsize());
        read_box(box, base(), under_, task);
      });
      apply_patches(geometry_.to_native, piece.out, piece.range.size(), itemsize());
    }
    read_scattered(base(), under_, batch, task);
  }

  void announce(std::span<const ElementRange> ranges) const override {
    if (!is_run_) return;
    std::vector<ElementRange> moved(ranges.begin(), ranges.end());
    for (ElementRange& range : moved) range = in_base(range);
    base().announce(moved);
  }

  [[nodiscard]] const std::byte* mapped() const override {
    const std::byte* first = is_run_ ? base().mapped() : nullptr;
    return first == nullptr ? nullptr : first + geometry_.offset;
  }

  [[nodiscard]] Access access(ElementRange range) const override {
    if (is_run_) {
      Access access = base().access(in_base(range));
      for (ElementRange& run : access.sequential) run = {run.begin - start(), run.end - start()};
      if (access.batch_rows > 0 && row_elements() > 0)
        access.batch_rows = divide_up(access.batch_rows * base().row_elements(), row_elements());
      return access;
    }
    Access access = under_;
    if (!access.sequential.empty()) access.sequential = {range};
    if (base().data() != nullptr) return access;
    const auto row_step = static_cast<std::uint64_t>(std::abs(geometry_.strides.front()));
    const std::uint64_t spanned = whole_.extent(itemsize()).size();
    const bool waits = under_.latency.waiting_reads > 0;
    // The planner sees the size of the view, but the round trips follow that of its span.
    if (waits) access.files += std::min(spanned / under_.latency.read_bytes, spec().elements() - 1);
    const auto is_outside_rows = [&](const Axis& axis) { return axis.step() > row_step; };
    if (spec().rows() > 1 && std::ranges::any_of(whole_.axes, is_outside_rows)) {
      const std::uint64_t wanted = waits ? under_.latency.read_bytes : column_part_bytes;
      access.batch_rows =
          std::min(spec().rows(), divide_up(wanted, std::max<std::uint64_t>(1, row_step)));
    } else if (!whole_.axes.empty()) {
      // A gap between lines is read too, or else costs a system call, which takes as long.
      const Axis& last = whole_.axes.back();
      const std::uint64_t line = itemsize() * (last.step() == itemsize() ? last.length : 1);
      access.effort *= std::bit_floor(std::clamp<std::uint64_t>(
          spanned / spec().bytes(), 1, 1 + under_.latency.gap_bytes / line));
    }
    return access;
  }

  [[nodiscard]] std::optional<Array> narrowed(std::span<const Positions> axes) const override {
    return view_at(spec().dtype, geometry_, axes);
  }

  [[nodiscard]] const std::byte* data() const override {
    return is_run_ && base().data() != nullptr ? base().data() + geometry_.offset : nullptr;
  }

  [[nodiscard]] std::optional<Array> relaxed(Leniency leniency) const override {
    Geometry geometry = geometry_;
    geometry.base = relax(geometry.base, leniency);
    return make_array<Strided>(spec(), std::move(geometry));
  }

  void locate(ElementRange range, std::vector<Extent>& extents) const override {
    if (!is_run_) fail_to_map(name(), "it is in Fortran order, or strided in another way");
    base().locate(in_base(range), extents);
  }

  void find_checks(ElementRange range, std::vector<CheckedRange>& found) const override {
    if (is_run_ || (range == all() && is_dense(whole_, itemsize())))
      base().find_checks(in_base(range), found);
  }

  void pack(Packer& out, ElementRange range) const override {
    out.put(ArrayTag::strided, spec(), geometry_.offset, geometry_.strides);
    base().pack(out, is_run_ ? in_base(range) : with_margins(in_base(range), base(), under_));
  }

 private:
  [[nodiscard]] std::uint64_t start() const {
    return static_cast<std::uint64_t>(geometry_.offset) /
           std::max<std::size_t>(1, base().itemsize());
  }

  [[nodiscard]] bool is_in_one_line(ElementRange range) const {
    const std::uint64_t line = whole_.axes.back().length;
    return range.begin % line + range.size() <= line;
  }

  [[nodiscard]] std::uint64_t position_in_base(std::uint64_t element) const {
    std::int64_t byte = whole_.in;
    for (const Axis& axis : std::views::reverse(whole_.axes)) {
      byte += static_cast<std::int64_t>(element % axis.length) * axis.in_stride;
      element /= axis.length;
    }
    return static_cast<std::uint64_t>(byte) / itemsize();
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

std::vector<std::int64_t> c_strides(const ArraySpec& spec) {
  std::vector<std::int64_t> strides(spec.shape.size());
  auto stride = static_cast<std::int64_t>(spec.dtype.itemsize());
  for (std::size_t i = strides.size(); i-- > 0;)
    strides[i] = std::exchange(stride, stride * static_cast<std::int64_t>(spec.shape[i]));
  return strides;
}

/// An array that is no such view is its own base, in C order.
Geometry geometry_of(const Array& array) {
  if (const auto* view = dynamic_cast<const Strided*>(&without_read_ahead(array).impl()))
    return view->geometry();
  return {array, 0, c_strides(array.spec())};
}

Array make_view(ArraySpec spec, Geometry geometry);

/// If each axis of the view runs along one of the base, the base may narrow itself to what the view
/// has. So a box reaches each shard in that shard's own order, and under any cast.
std::optional<Array> view_of_narrowed(const ArraySpec& spec, const Geometry& geometry,
                                      const Box& whole) {
  const ArraySpec& outer = geometry.base.spec();
  const std::vector<std::int64_t> units = c_strides(outer);
  const auto unit = [&](std::size_t k) { return static_cast<std::uint64_t>(units[k]); };
  const std::uint64_t lowest = whole.extent(spec.dtype.itemsize()).begin;
  std::vector<Positions> axes(units.size());
  for (std::size_t k = 0; k < axes.size(); ++k) axes[k] = {lowest / unit(k) % outer.shape[k], 1};

  std::vector<std::size_t> along(spec.shape.size());
  for (std::size_t i = 0; i < along.size(); ++i) {
    if (spec.shape[i] == 1) continue;
    const auto step = static_cast<std::uint64_t>(std::abs(geometry.strides[i]));
    std::size_t& k = along[i];
    while (k < axes.size() && (unit(k) > step || outer.shape[k] == 1)) ++k;
    if (k == axes.size() || step % unit(k) != 0 || axes[k].count > 1) return std::nullopt;
    axes[k] = {axes[k].first, spec.shape[i], static_cast<std::int64_t>(step / unit(k))};
    if (axes[k].at(spec.shape[i] - 1) >= outer.shape[k]) return std::nullopt;
  }
  if (spec.elements() == outer.elements()) return std::nullopt;
  const auto narrow = geometry.base.impl().narrowed(axes);
  if (!narrow) return std::nullopt;

  Geometry inner = geometry_of(*narrow);
  std::vector<std::int64_t> strides(along.size());
  for (std::size_t i = 0; i < along.size(); ++i) {
    if (spec.shape[i] == 1) continue;
    strides[i] = inner.strides[along[i]];
    if (geometry.strides[i] > 0) continue;
    inner.offset += static_cast<std::int64_t>(spec.shape[i] - 1) * strides[i];
    strides[i] = -strides[i];
  }
  inner.strides = std::move(strides);
  return make_view(spec, std::move(inner));
}

Array make_view(ArraySpec spec, Geometry geometry) {
  if (spec.bytes() == 0) {
    geometry.offset = 0;
  } else if (const Box whole = simplify(spec.shape, geometry); makes_run(spec, geometry, whole)) {
    if (spec == geometry.base.spec()) return std::move(geometry.base);
  } else if (geometry.base.impl().data() == nullptr) {
    if (auto narrow = view_of_narrowed(spec, geometry, whole)) return std::move(*narrow);
  }
  const auto view = std::make_shared<const Strided>(std::move(spec), std::move(geometry));
  return view->rewinds() ? in_few_passes(Array(view)) : Array(view);
}

Array view_at(const DType& dtype, Geometry geometry, std::span<const Positions> axes) {
  ArraySpec spec{dtype, Shape(axes.size())};
  for (std::size_t i = 0; i < axes.size(); ++i) {
    spec.shape[i] = axes[i].count;
    geometry.offset += static_cast<std::int64_t>(axes[i].first) * geometry.strides[i];
    geometry.strides[i] *= axes[i].step;
  }
  return make_view(std::move(spec), std::move(geometry));
}

/// Strides that give the same walk another shape, if each new axis lies within one of its axes.
std::optional<std::vector<std::int64_t>> strides_for(const Shape& shape, Box walk) {
  std::vector<std::int64_t> strides(shape.size());
  for (std::size_t i = shape.size(); i-- > 0;) {
    if (shape[i] == 1) continue;
    Axis& last = walk.axes.back();
    if (last.length % shape[i] != 0) return std::nullopt;
    strides[i] = last.in_stride;
    last = {last.length / shape[i], last.in_stride * static_cast<std::int64_t>(shape[i])};
    if (last.length == 1) walk.axes.pop_back();
  }
  return strides;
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
  return make_view(std::move(spec), std::move(geometry));
}

Array at_positions(const Array& array, std::span<const Positions> axes) {
  return view_at(array.spec().dtype, geometry_of(array), axes);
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
  return make_view(std::move(spec), std::move(geometry));
}

Array box(const Array& array, const Shape& first, const Shape& size) {
  const Shape& shape = array.spec().shape;
  bool fits = first.size() == shape.size() && size.size() == shape.size();
  std::vector<Positions> axes;
  for (std::size_t i = 0; fits && i < shape.size(); ++i) {
    fits = first[i] <= shape[i] && size[i] <= shape[i] - first[i];
    axes.push_back({first[i], size[i]});
  }
  if (!fits) {
    fail_on(array.impl().name(), "has shape {}, so a box of shape {} at {} is out of range.",
            format_shape(shape), format_shape(size), format_shape(first));
  }
  return at_positions(array, axes);
}

Array transpose(const Array& array, const std::vector<std::size_t>& axes) {
  const Shape& shape = array.spec().shape;
  if (!std::ranges::is_permutation(axes, std::views::iota(std::size_t{0}, shape.size()))) {
    fail_on(array.impl().name(), "has shape {}, so {} does not name each of its axes once.",
            format_shape(shape), format_shape({axes.begin(), axes.end()}));
  }
  ArraySpec spec = array.spec();
  Geometry geometry = geometry_of(array);
  const std::vector<std::int64_t> strides = geometry.strides;
  for (std::size_t i = 0; i < axes.size(); ++i) {
    spec.shape[i] = shape[axes[i]];
    geometry.strides[i] = strides[axes[i]];
  }
  return make_view(std::move(spec), std::move(geometry));
}

Array reshape(const Array& array, Shape shape) {
  ArraySpec spec{array.spec().dtype, std::move(shape)};
  if (spec.elements() != array.spec().elements()) {
    fail_on(array.impl().name(), "has shape {}, so it cannot be reshaped to {}.",
            format_shape(array.spec().shape), format_shape(spec.shape));
  }
  Geometry geometry = geometry_of(array);
  if (spec.bytes() == 0) {
    geometry.strides.assign(spec.shape.size(), 0);
  } else if (auto strides = strides_for(spec.shape, simplify(array.spec().shape, geometry))) {
    geometry.strides = std::move(*strides);
  } else {
    geometry = {array, 0, c_strides(spec)};
  }
  return make_view(std::move(spec), std::move(geometry));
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
