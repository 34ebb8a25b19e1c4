#include "array/stored.hpp"

#include <algorithm>
#include <optional>
#include <utility>

#include "array/array_impl.hpp"
#include "array/descr.hpp"
#include "array/packed.hpp"
#include "array/strided.hpp"
#include "base/arithmetic.hpp"
#include "base/text.hpp"
#include "storage/buffered.hpp"

namespace shardwise {
namespace {

bool is_in_c_order(const Layout& layout) {
  if (layout.strides.empty() || std::ranges::count(layout.shape, 0) > 0) return true;
  std::uint64_t stride = 1;
  for (std::size_t axis = layout.shape.size(); axis-- > 0; stride *= layout.shape[axis]) {
    if (layout.shape[axis] > 1 && layout.strides[axis] != stride) return false;
  }
  return true;
}

/// The elements in the order in which they are stored.
class StoredArray final : public Array::Impl {
 public:
  /// `rows` are those that its file is said to have, if a view will rearrange it.
  explicit StoredArray(Stored stored, std::optional<std::uint64_t> rows = {})
      : Impl({std::move(stored.layout.type.dtype), std::move(stored.layout.shape)}),
        source_(std::move(stored.source)),
        to_native_(std::move(stored.layout.type.to_native)),
        offset_(stored.layout.offset),
        rows_(rows.value_or(spec().rows())) {
    const std::uint64_t needed = checked_add(offset_, spec().bytes());
    if (needed > source_->size()) {
      fail_on(name(),
              "is cut short: it has {} bytes, but {} of shape {} needs {} ({} of data, and {} are "
              "there).",
              source_->size(), spec().dtype.name(), format_shape(spec().shape), needed,
              spec().bytes(), source_->size() - std::min(source_->size(), offset_));
    }
  }

  void read(std::span<const Piece> pieces, const Task& task) const override {
    if (pieces.size() == 1) {
      const ByteRequest request = request_for(pieces[0]);
      source_->read({&request, 1}, task);
    } else {
      std::vector<ByteRequest> requests;
      requests.reserve(pieces.size());
      for (const Piece& piece : pieces) requests.push_back(request_for(piece));
      source_->read(requests, task);
    }
    for (const Piece& piece : pieces) {
      apply_patches(to_native_, piece.out, piece.range.size(), itemsize());
    }
  }

  void announce(std::span<const ElementRange> ranges) const override {
    std::vector<ByteRange> bytes;
    bytes.reserve(ranges.size());
    for (const auto [begin, end] : ranges)
      bytes.push_back({offset_ + begin * itemsize(), offset_ + end * itemsize()});
    source_->announce(bytes);
  }

  [[nodiscard]] const std::byte* mapped() const override {
    const std::byte* start = to_native_.empty() ? source_->mapped() : nullptr;
    return start == nullptr ? nullptr : start + offset_;
  }

  [[nodiscard]] std::string name() const override { return source_->name(); }
  [[nodiscard]] std::vector<ShardInfo> shards() const override { return {{name(), rows_}}; }

  [[nodiscard]] Access access(ElementRange range) const override {
    Access access{.files = 1, .latency = source_->latency()};
    if (source_->sequential()) access.sequential.push_back(range);
    return access;
  }

  [[nodiscard]] std::optional<Array> relaxed(Leniency leniency) const override {
    auto plain = leniency.drops_checks ? source_->unchecked() : nullptr;
    if (!plain) return std::nullopt;
    return make_array<StoredArray>(Stored{std::move(plain), layout()}, rows_);
  }

  void locate(ElementRange range, std::vector<Extent>& extents) const override {
    if (!to_native_.empty()) {
      fail_to_map(name(), to_native_.front().action == Patch::Action::negate
                              ? "it is stored with other signs"
                              : "it is in big-endian byte order");
    }
    extents.push_back(
        {source_.get(), offset_ + range.begin * itemsize(), range.size() * itemsize()});
  }

  void pack(Packer& out, ElementRange range) const override {
    pack_stored(out.put(ArrayTag::stored), {source_, layout()});
    out.put(range.begin > 0 && !range.empty() && range.end == all().end);
  }

 private:
  [[nodiscard]] Layout layout() const {
    return {{spec().dtype, to_native_}, spec().shape, offset_};
  }

  [[nodiscard]] ByteRequest request_for(const Piece& piece) const {
    return {offset_ + piece.range.begin * itemsize(), {piece.out, piece.range.size() * itemsize()}};
  }

  std::shared_ptr<const Source> source_;
  std::vector<Patch> to_native_;
  std::uint64_t offset_;
  std::uint64_t rows_;
};

}  // namespace

std::uint64_t extent_of(const Shape& shape, const std::vector<std::uint64_t>& strides) {
  std::uint64_t count = 1;
  for (std::size_t axis = 0; axis < shape.size(); ++axis)
    count = checked_add(count, checked_multiply(shape[axis] - 1, strides[axis]));
  return count;
}

Array stored_array(Stored stored) {
  const auto source = stored.source;
  try {
    Layout& layout = stored.layout;
    if (is_in_c_order(layout)) return make_array<StoredArray>(std::move(stored));
    const ArraySpec spec{layout.type.dtype, layout.shape};
    std::vector<std::int64_t> strides(layout.strides.begin(), layout.strides.end());
    const std::uint64_t elements = spec.elements();
    const std::uint64_t extent = extent_of(spec.shape, layout.strides);
    if (extent != elements) layout.shape = {extent};
    // Only its own part of a storage that it shares may have to be held.
    const std::uint64_t bytes = checked_multiply(extent, spec.dtype.itemsize());
    if (!source->sequential() && source->size() / 2 > bytes + MiB) {
      stored.source =
          std::make_shared<Window>(source, source->name(), std::exchange(layout.offset, 0), bytes);
    }
    stored.source = held_whole(stored.source);
    return strided(make_array<StoredArray>(std::move(stored), spec.rows()), 0, spec.shape,
                   std::move(strides));
  } catch (const Error& error) {
    if (!error.object().empty()) throw;
    fail_on(source->name(), "has an impossible shape: {}", error.what());
  }
}

}  // namespace shardwise
