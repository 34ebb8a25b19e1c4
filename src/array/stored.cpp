#include "array/stored.hpp"

#include <algorithm>

#include "array/array_impl.hpp"
#include "array/descr.hpp"
#include "array/packed.hpp"
#include "array/strided.hpp"
#include "base/arithmetic.hpp"
#include "base/text.hpp"
#include "storage/buffered.hpp"

namespace shardwise {
namespace {

/// With at most one axis longer than 1, the two memory orders are the same.
bool order_matters(const Shape& shape) {
  return std::ranges::count_if(shape, [](std::uint64_t length) { return length > 1; }) > 1;
}

/// The elements in the order in which they are stored.
class StoredArray final : public Array::Impl {
 public:
  explicit StoredArray(Stored stored)
      : Impl({std::move(stored.layout.type.dtype), std::move(stored.layout.shape)}),
        source_(std::move(stored.source)),
        to_native_(std::move(stored.layout.type.to_native)),
        offset_(stored.layout.offset) {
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

  [[nodiscard]] std::string name() const override { return source_->name(); }
  [[nodiscard]] std::vector<ShardInfo> shards() const override { return {{name(), spec().rows()}}; }

  [[nodiscard]] Access access(ElementRange range) const override {
    Access access{.files = 1, .latency = source_->latency()};
    if (source_->sequential()) access.sequential.push_back(range);
    return access;
  }

  void locate(ElementRange range, std::vector<Extent>& extents) const override {
    if (!to_native_.empty()) fail_to_map(name(), "it is in big-endian byte order");
    extents.push_back(
        {source_.get(), offset_ + range.begin * itemsize(), range.size() * itemsize()});
  }

  void pack(Packer& out, ElementRange range) const override {
    pack_stored(out.put(ArrayTag::stored),
                {source_, {{spec().dtype, to_native_}, spec().shape, offset_}});
    out.put(range.begin > 0 && !range.empty() && range.end == all().end);
  }

 private:
  [[nodiscard]] ByteRequest request_for(const Piece& piece) const {
    return {offset_ + piece.range.begin * itemsize(), {piece.out, piece.range.size() * itemsize()}};
  }

  std::shared_ptr<const Source> source_;
  std::vector<Patch> to_native_;
  std::uint64_t offset_;
};

}  // namespace

Array stored_array(Stored stored) {
  const auto source = stored.source;
  try {
    if (!stored.layout.fortran_order || !order_matters(stored.layout.shape))
      return make_array<StoredArray>(std::move(stored));
    stored.source = held_whole(source);
    const Array flat = make_array<StoredArray>(std::move(stored));
    const Shape& shape = flat.spec().shape;
    std::vector<std::int64_t> strides{1};
    for (const std::uint64_t length : std::span(shape).first(shape.size() - 1))
      strides.push_back(strides.back() * static_cast<std::int64_t>(length));
    return strided(flat, 0, shape, strides);
  } catch (const Error& error) {
    if (!error.object().empty()) throw;
    fail_on(source->name(), "has an impossible shape: {}", error.what());
  }
}

}  // namespace shardwise
