// Arrays joined along an axis. Along the first, each part is a run of the whole. Along any other,
// the whole is made of lines, to each of which every part gives a stretch.

#include <algorithm>
#include <atomic>
#include <cstring>
#include <memory>
#include <optional>
#include <utility>

#include "array/array_impl.hpp"
#include "array/box.hpp"
#include "array/packed.hpp"
#include "array/read_ahead.hpp"
#include "array/strided.hpp"
#include "base/arithmetic.hpp"
#include "base/os/memory.hpp"
#include "base/os/stall.hpp"
#include "base/packing.hpp"
#include "base/text.hpp"
#include "shardwise/views.hpp"
#include "storage/mapped_copy.hpp"

namespace shardwise {
namespace {

/// A part's stretch of a line is read straight into place if it is this long.
constexpr std::uint64_t direct_stretch_bytes = 32 * KiB;
constexpr std::uint64_t largest_slab_block_bytes = 16 * MiB;

void require_axis(const Array::Impl& part, std::size_t axis) {
  if (axis < part.spec().shape.size()) return;
  if (axis == 0) {
    fail_on(part.name(),
            "has shape (): a 0-d array has no rows, so it cannot be a shard.\nSuch arrays can be "
            "stacked (stack=True, --stack).");
  }
  fail_on(part.name(), "has shape {}, so it has no axis {}.", format_shape(part.spec().shape),
          axis);
}

void require_like(const Array::Impl& part, const Array::Impl& first, std::size_t axis) {
  const Shape& own = part.spec().shape;
  const Shape& wanted = first.spec().shape;
  bool agrees = own.size() == wanted.size();
  for (std::size_t i = 0; agrees && i < own.size(); ++i) agrees = i == axis || own[i] == wanted[i];
  if (!agrees && axis == 0) {
    fail_on(part.name(),
            "has rows of shape {}, but {} has {}.\nAll shards must agree after the first axis.",
            format_shape({own.begin() + 1, own.end()}), first.name(),
            format_shape({wanted.begin() + 1, wanted.end()}));
  }
  if (!agrees) {
    fail_on(part.name(), "has shape {}, but {} has {}.\nAll shards must agree but for axis {}.",
            format_shape(own), first.name(), format_shape(wanted), axis);
  }
  if (part.spec().dtype != first.spec().dtype) {
    fail_on(part.name(),
            "has dtype {}, but {} has {}.\nAll shards must have one type. Numeric types are cast "
            "if you give a dtype (dtype=, --dtype).",
            part.spec().dtype.name(), first.name(), first.spec().dtype.name());
  }
}

ArraySpec joined_spec(const std::vector<Array>& parts, std::size_t axis) {
  std::uint64_t length = 0;
  for (const Array& part : parts) {
    require_axis(part.impl(), axis);
    require_like(part.impl(), parts.front().impl(), axis);
    length = checked_add(length, part.spec().shape[axis]);
  }
  ArraySpec spec = parts.front().spec();
  spec.shape[axis] = length;
  return spec;
}

/// Adds what it takes to read one more part, but for the ranges that cannot seek.
void add_costs(Access& all, const Access& one) {
  all.batch_rows = std::max(all.batch_rows, one.batch_rows);
  all.files += one.files;
  all.effort = std::max(all.effort, one.effort);
  all.computed = all.computed || one.computed;
  all.latency = all.latency.with(one.latency);
}

/// Empty unless each part is one file that can seek, and all cost the same to read.
std::optional<Latency> latency_of_like_files(std::span<const Array> parts) {
  std::optional<Latency> latency;
  for (const Array& part : parts) {
    if (part.impl().all().empty()) continue;
    if (part.impl().opens_late()) return std::nullopt;
    const Access one = part.impl().access(part.impl().all());
    const bool is_plain = one.files == 1 && one.sequential.empty() && one.batch_rows == 0 &&
                          !one.computed && one.effort == 1 && one.latency.waiting_reads == 0;
    if (!is_plain || one.latency != latency.value_or(one.latency)) return std::nullopt;
    latency = one.latency;
  }
  return latency;
}

std::vector<ElementRange> ranges_of(std::span<const Piece> pieces) {
  std::vector<ElementRange> ranges(pieces.size());
  std::ranges::transform(pieces, ranges.begin(), &Piece::range);
  return ranges;
}

class Joined : public Array::Impl {
 public:
  Joined(std::vector<Array> parts, std::size_t axis)
      : Impl(joined_spec(parts, axis)), parts_(std::move(parts)), axis_(axis) {
    for (const std::uint64_t length : std::span(spec().shape).subspan(axis + 1)) inner_ *= length;
    starts_.reserve(parts_.size() + 1);
    starts_.push_back(0);
    for (const Array& part : parts_)
      starts_.push_back(starts_.back() + part.spec().shape[axis] * inner_);
  }

  [[nodiscard]] bool opens_late() const final {
    return std::ranges::any_of(parts_, [](const Array& part) { return part.impl().opens_late(); });
  }

  [[nodiscard]] std::string name() const final {
    constexpr std::string_view lead = "the array that begins with ";
    std::string first = parts_.front().impl().name();
    return first.starts_with(lead) ? first : first.insert(0, lead);
  }

  [[nodiscard]] std::vector<ShardInfo> shards() const final {
    std::vector<ShardInfo> all;
    all.reserve(parts_.size());
    for (const Array& part : parts_) {
      std::vector<ShardInfo> own = part.shards();
      if (own.size() == 1) own.front().rows = part.spec().rows();  // A stacked file is one row.
      for (ShardInfo& shard : own) all.push_back(std::move(shard));
    }
    return all;
  }

  [[nodiscard]] std::optional<Array> narrowed(std::span<const Positions> axes) const final {
    const Positions wanted = axes[axis_];
    const auto step = static_cast<std::uint64_t>(wanted.step);
    std::vector<Positions> within(axes.begin(), axes.end());
    std::vector<Array> narrow;
    for (std::uint64_t done = 0; done < wanted.count; done += within[axis_].count) {
      const std::size_t i = part_at(wanted.at(done) * inner_);
      const std::uint64_t first = wanted.at(done) - starts_[i] / inner_;
      const std::uint64_t count = divide_up(parts_[i].spec().shape[axis_] - first, step);
      within[axis_] = {first, std::min(count, wanted.count - done), wanted.step};
      narrow.push_back(at_positions(parts_[i], within));
    }
    return concatenate(std::move(narrow), axis_);
  }

 protected:
  [[nodiscard]] std::vector<Array> relaxed_parts(Leniency leniency) const {
    std::vector<Array> parts = parts_;
    for (Array& part : parts) part = relax(part, leniency);
    return parts;
  }

  /// The last part that starts at or before this position in a line.
  [[nodiscard]] std::size_t part_at(std::uint64_t position) const {
    return last_at_or_before(starts_, position);
  }

  // NOLINTBEGIN(*-non-private-member-variables-in-classes): the two kinds of join share them
  std::vector<Array> parts_;
  std::size_t axis_;
  /// Elements for each position on the axis.
  std::uint64_t inner_ = 1;
  /// In elements from the start of a line, with the line's length at the end.
  std::vector<std::uint64_t> starts_;
  // NOLINTEND(*-non-private-member-variables-in-classes)
};

class Concatenation final : public Joined {
 public:
  explicit Concatenation(std::vector<Array> parts)
      : Joined(std::move(parts), 0),
        file_latency_(latency_of_like_files(parts_)),
        mappings_(file_latency_ == mapped_latency ? parts_.size() : 0) {}

  void read(std::span<const Piece> pieces, const Task& task) const override {
    const bool is_scattered = pieces.size() > 1 && task.read_method() != ReadMethod::uncached;
    if (is_scattered && copy_from_mappings(pieces)) return;

    // All the pieces of one part go in one batch.
    std::vector<Piece> batch;
    const Impl* batch_part = nullptr;
    os::StallWatch watch;
    for (const Piece& piece : pieces) {
      for_each_part(piece.range, [&](const Impl& part, ElementRange local, std::uint64_t start) {
        if (&part != batch_part || local.begin < batch.back().range.end) {
          if (batch_part != nullptr) batch_part->read(batch, task);
          batch.clear();
          batch_part = &part;
          if (is_scattered && watch.notices_stall())
            announce(ranges_of({&piece, std::to_address(pieces.end())}));
        }
        batch.push_back(
            {local, piece.out + (start + local.begin - piece.range.begin) * itemsize()});
      });
    }
    if (batch_part != nullptr) batch_part->read(batch, task);
  }

  void announce(std::span<const ElementRange> ranges) const override {
    std::vector<ElementRange> batch;
    const Impl* batch_part = nullptr;
    for (const ElementRange range : ranges) {
      for_each_part(range, [&](const Impl& part, ElementRange local, std::uint64_t /*start*/) {
        if (batch_part != nullptr && &part != batch_part)
          batch_part->announce(std::exchange(batch, {}));
        batch_part = &part;
        batch.push_back(local);
      });
    }
    if (batch_part != nullptr) batch_part->announce(batch);
  }

  [[nodiscard]] Access access(ElementRange range) const override {
    // Every gather asks, and must not pay for each shard that lies between its rows.
    if (file_latency_ && !range.empty())
      return {.files = part_at(range.end - 1) - part_at(range.begin) + 1,
              .latency = *file_latency_};
    Access all;
    for_each_part(range, [&](const Impl& part, ElementRange local, std::uint64_t start) {
      const Access one = part.access(local);
      for (const ElementRange run : one.sequential) {
        all.sequential.push_back({start + run.begin, start + run.end});
      }
      add_costs(all, one);
    });
    // Even of streams that are held whole in memory, only one is at a time.
    if (all.sequential.size() > 1) all.latency.wants_order = true;
    return all;
  }

  [[nodiscard]] std::optional<Array> relaxed(Leniency leniency) const override {
    return make_array<Concatenation>(relaxed_parts(leniency));
  }

  void locate(ElementRange range, std::vector<Extent>& extents) const override {
    for_each_part(range, [&](const Impl& part, ElementRange local, std::uint64_t /*start*/) {
      part.locate(local, extents);
    });
  }

  void find_checks(ElementRange range, std::vector<CheckedRange>& found) const override {
    for_each_part(range, [&](const Impl& part, ElementRange local, std::uint64_t /*start*/) {
      part.find_checks(local, found);
    });
  }

  void pack(Packer& out, ElementRange range) const override {
    // The whole keeps its empty shards too, since they are among its files.
    std::size_t first = 0;
    std::size_t end = parts_.size();
    ArraySpec before = spec();
    ArraySpec after = spec();
    before.shape.front() = after.shape.front() = 0;
    if (range != all()) {
      first = std::min(part_at(range.begin), parts_.size());
      end = range.empty() ? first : part_at(range.end - 1) + 1;
      before.shape.front() = starts_[first] / row_elements();
      after.shape.front() = spec().rows() - starts_[end] / row_elements();
    }
    const std::size_t absent = (before.rows() > 0 ? 1 : 0) + (after.rows() > 0 ? 1 : 0);
    out.put(ArrayTag::concatenation, end - first + absent);
    if (before.rows() > 0) out.put(ArrayTag::absent, before);
    for (std::size_t i = first; i < end; ++i) {
      const ElementRange overlap = intersect(range, {starts_[i], starts_[i + 1]});
      parts_[i].impl().pack(out, {overlap.begin - starts_[i], overlap.end - starts_[i]});
    }
    if (after.rows() > 0) out.put(ArrayTag::absent, after);
  }

 private:
  /// Calls `visit(part, the range within it, where the part starts)` for each that `range` touches.
  template <class Visit>
  void for_each_part(ElementRange range, const Visit& visit) const {
    for (std::size_t i = part_at(range.begin); starts_[i] < range.end; ++i) {
      const ElementRange overlap = intersect(range, {starts_[i], starts_[i + 1]});
      if (overlap.empty()) continue;
      visit(parts_[i].impl(), {overlap.begin - starts_[i], overlap.end - starts_[i]}, starts_[i]);
    }
  }

  /// As one batch, however many parts they lie in. False, with nothing done, unless all are mapped.
  [[nodiscard]] bool copy_from_mappings(std::span<const Piece> pieces) const {
    if (mappings_.empty()) return false;
    const std::size_t size = itemsize();
    // In a loop of their own, the searches overlap in the processor.
    std::vector<std::size_t> first_parts(pieces.size());
    for (std::size_t k = 0; k < pieces.size(); ++k) first_parts[k] = part_at(pieces[k].first());
    std::vector<MappedCopy> copies;
    copies.reserve(pieces.size());
    for (std::size_t k = 0; k < pieces.size(); ++k) {
      const auto& [range, out] = pieces[k];
      for (std::size_t i = first_parts[k]; starts_[i] < range.end; ++i) {
        const ElementRange overlap = intersect(range, {starts_[i], starts_[i + 1]});
        if (overlap.empty()) continue;
        const std::byte* start = mappings_[i];
        if (start == nullptr) mappings_[i] = start = parts_[i].impl().mapped();
        if (start == nullptr) return false;
        copies.push_back({start + (overlap.begin - starts_[i]) * size,
                          {out + (overlap.begin - range.begin) * size, overlap.size() * size}});
      }
    }
    copy_mapped(copies);
    return true;
  }

  std::optional<Latency> file_latency_;
  /// Each part's `mapped()`, once it is known. Empty unless the parts are mapped files.
  mutable std::vector<std::atomic<const std::byte*>> mappings_;
};

/// Parts that are joined along any axis but the first. A range of the whole has one range of each.
class Slabs final : public Joined {
 public:
  using Joined::Joined;

  /// Whether a read of a few lines would go back and forth among streams.
  [[nodiscard]] bool rewinds() const {
    return std::ranges::count_if(parts_, [](const Array& part) {
             return !part.impl().access(part.impl().all()).sequential.empty();
           }) > 1;
  }

  void read(std::span<const Piece> pieces, const Task& task) const override {
    std::vector<Share> shares;
    for (const Piece& piece : pieces) {
      for_each_part(piece.range, [&](std::size_t i, ElementRange local) {
        shares.push_back({i, local, &piece});
      });
    }
    std::ranges::stable_sort(shares, {}, &Share::part);
    for (std::span<const Share> left = shares; !left.empty();) {
      const auto end = std::ranges::upper_bound(left, left.front().part, {}, &Share::part);
      read_part({left.begin(), end}, task);
      left = {end, left.end()};
    }
  }

  [[nodiscard]] Access access(ElementRange range) const override {
    Access all;
    std::uint64_t touched = 0;
    for_each_part(range, [&](std::size_t i, ElementRange local) {
      const Access one = parts_[i].impl().access(local);
      if (!one.sequential.empty()) all.sequential = {range};
      add_costs(all, one);
      ++touched;
    });
    if (touched == 0) return all;
    // Each part's share of a tile should be worth a read.
    const std::uint64_t rows = touched * all.latency.read_bytes / (row_elements() * itemsize());
    all.batch_rows = std::max(all.batch_rows, std::min(rows, spec().rows()));
    return all;
  }

  [[nodiscard]] std::optional<Array> relaxed(Leniency leniency) const override {
    return make_array<Slabs>(relaxed_parts(leniency), axis_);
  }

  void locate(ElementRange /*range*/, std::vector<Extent>& /*extents*/) const override {
    fail_to_map(name(), fmt::format("its shards are joined along axis {}", axis_));
  }

  void find_checks(ElementRange range, std::vector<CheckedRange>& found) const override {
    for_each_part(range, [&](std::size_t i, ElementRange local) {
      parts_[i].impl().find_checks(local, found);
    });
  }

  void pack(Packer& out, ElementRange range) const override {
    out.put(ArrayTag::slabs, axis_, parts_.size());
    for (std::size_t i = 0; i < parts_.size(); ++i) {
      if (const ElementRange local = in_part(i, range); !local.empty() || range == all()) {
        parts_[i].impl().pack(out, local);
      } else {
        out.put(ArrayTag::absent, parts_[i].spec());
      }
    }
  }

 private:
  /// What one part gives to one piece.
  struct Share {
    std::size_t part;
    ElementRange range;
    const Piece* piece;
  };

  [[nodiscard]] std::uint64_t width(std::size_t i) const { return starts_[i + 1] - starts_[i]; }

  [[nodiscard]] ElementRange in_part(std::size_t i, ElementRange range) const {
    if (range.empty()) return {};
    const auto before = [&](std::uint64_t at) {
      return at / starts_.back() * width(i) +
             std::clamp(at % starts_.back(), starts_[i], starts_[i + 1]) - starts_[i];
    };
    return {before(range.begin), before(range.end)};
  }

  /// Calls `visit(which part, the range within it)` for each that `range` touches.
  template <class Visit>
  void for_each_part(ElementRange range, const Visit& visit) const {
    if (range.empty() || itemsize() == 0) return;
    std::size_t i = range.size() < starts_.back() ? part_at(range.begin % starts_.back()) : 0;
    for (std::uint64_t left = range.size(); left > 0; i = (i + 1) % parts_.size()) {
      const ElementRange local = in_part(i, range);
      if (!local.empty()) visit(i, local);
      left -= local.size();
    }
  }

  /// Calls `visit(first element, how many lines, their length, where the first goes)` for the
  /// share's whole lines, and for what it has of a line at each end.
  template <class Visit>
  void for_each_stretch(const Share& share, const Visit& visit) const {
    const std::uint64_t line = width(share.part);
    for (std::uint64_t at = share.range.begin; at < share.range.end;) {
      const std::uint64_t length = std::min(line - at % line, share.range.end - at);
      const std::uint64_t count = length == line ? (share.range.end - at) / line : 1;
      const std::uint64_t position = at / line * starts_.back() + starts_[share.part] + at % line;
      visit(at, count, length,
            share.piece->out + (position - share.piece->range.begin) * itemsize());
      at += count * length;
    }
  }

  /// The shares are all of one part.
  void read_part(std::span<const Share> shares, const Task& task) const {
    const Impl& part = parts_[shares.front().part].impl();
    const Access access = part.access({shares.front().range.begin, shares.back().range.end});
    std::vector<Piece> reads;
    if (access.batch_rows == 0 && access.latency.waiting_reads == 0 &&
        width(shares.front().part) * itemsize() >= direct_stretch_bytes) {
      for (const Share& share : shares) {
        for_each_stretch(share, [&](auto at, auto count, auto length, std::byte* out) {
          for (std::uint64_t i = 0; i < count; ++i, at += length)
            reads.push_back({{at, at + length}, out + i * starts_.back() * itemsize()});
        });
      }
      task.checkpoint();
      return part.read(reads, task);
    }

    const std::uint64_t capacity =
        divide_up(std::max(access.latency.read_bytes,
                           std::min(access.batch_rows * part.row_elements() * itemsize(),
                                    largest_slab_block_bytes)),
                  itemsize());
    const os::Scratch block(capacity * itemsize());
    std::vector<Share> held;
    std::uint64_t used = 0;
    const auto flush = [&] {
      task.checkpoint();
      part.read(reads, task);
      for (std::size_t i = 0; i < held.size(); ++i) spread(held[i], reads[i].out);
      reads.clear();
      held.clear();
      used = 0;
    };
    for (Share share : shares) {
      for (const std::uint64_t end = share.range.end; share.range.begin < end;) {
        share.range.end = std::min(end, share.range.begin + capacity - used);
        reads.push_back({share.range, block.data() + used * itemsize()});
        held.push_back(share);
        used += share.range.size();
        share.range.begin = share.range.end;
        if (used == capacity) flush();
      }
    }
    if (used > 0) flush();
  }

  /// Copies a share, whose elements are at `elements`, into its piece.
  void spread(const Share& share, const std::byte* elements) const {
    const auto bytes = [&](std::uint64_t count) {
      return static_cast<std::int64_t>(count * itemsize());
    };
    for_each_stretch(share, [&](auto at, auto count, auto length, std::byte* out) {
      const std::byte* in = elements + bytes(at - share.range.begin);
      if (count == 1) {
        std::memcpy(out, in, length * itemsize());
      } else {
        copy_box({{{count, bytes(length), bytes(starts_.back())}}, 0, out}, in,
                 length * itemsize());
      }
    });
  }
};

}  // namespace

Array concatenate(std::vector<Array> parts, std::size_t axis) {
  if (parts.empty()) fail("there must be at least one array to join.");
  if (axis > 0) require_axis(parts.front().impl(), axis);
  if (parts.size() == 1) return std::move(parts.front());
  if (axis == 0) return make_array<Concatenation>(std::move(parts));
  const auto slabs = std::make_shared<const Slabs>(std::move(parts), axis);
  return slabs->rewinds() ? in_few_passes(Array(slabs)) : Array(slabs);
}

Array stack(std::vector<Array> parts, std::size_t axis) {
  if (parts.empty()) fail("there must be at least one array to stack.");
  const Array first = parts.front();
  Shape shape = first.spec().shape;
  if (axis > shape.size()) {
    fail_on(first.impl().name(), "has shape {}, so a new axis cannot be axis {}.",
            format_shape(shape), axis);
  }
  shape.insert(shape.begin() + static_cast<std::ptrdiff_t>(axis), 1);
  for (Array& part : parts) {
    if (part.spec().shape != first.spec().shape) {
      fail_on(part.impl().name(), "has shape {}, but {} has {}.\nAll that are stacked must agree.",
              format_shape(part.spec().shape), first.impl().name(),
              format_shape(first.spec().shape));
    }
    part = reshape(part, shape);
  }
  return concatenate(std::move(parts), axis);
}

Array unpack_slabs(Unpacker& in) {
  const auto axis = in.get<std::size_t>();
  std::vector<Array> parts;
  for (auto left = in.get<std::size_t>(); left > 0; --left) parts.push_back(unpack_array(in));
  return make_array<Slabs>(std::move(parts), axis);
}

}  // namespace shardwise
