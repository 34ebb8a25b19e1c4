#include "array/stored.hpp"

#include <algorithm>

#include "array/array_impl.hpp"
#include "array/fortran.hpp"
#include "array/packed.hpp"
#include "array/patches.hpp"
#include "base/arithmetic.hpp"
#include "base/os/fork_safe_mutex.hpp"
#include "base/os/memory.hpp"
#include "base/text.hpp"
#include "storage/memory_source.hpp"

namespace shardwise {
namespace {

/// With at most one axis longer than 1, the two memory orders are the same.
bool order_matters(const Shape& shape) {
  return std::ranges::count_if(shape, [](std::uint64_t length) { return length > 1; }) > 1;
}

class StoredArray final : public Array::Impl {
 public:
  explicit StoredArray(Stored stored)
      : Impl({std::move(stored.layout.type.dtype), std::move(stored.layout.shape)}),
        source_(std::move(stored.source)),
        to_native_(std::move(stored.layout.type.to_native)),
        offset_(stored.layout.offset),
        fortran_(stored.layout.fortran_order && order_matters(spec().shape)) {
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
    if (fortran_) {
      const auto source = seekable_source(task);
      for (const Piece& piece : pieces) read_fortran(*source, offset_, spec(), piece, task);
    } else if (pieces.size() == 1) {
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
    Access access{.batch_rows = fortran_ ? fortran_batch_rows(spec()) : 0,
                  .files = 1,
                  .latency = source_->latency()};
    if (source_->sequential() || (fortran_ && !has_cheap_seeks()))
      access.sequential.push_back(range);
    return access;
  }

  void locate(ElementRange range, std::vector<Extent>& extents) const override {
    if (fortran_) fail_to_map(name(), "it is in Fortran order");
    if (!to_native_.empty()) fail_to_map(name(), "it is in big-endian byte order");
    extents.push_back(
        {source_.get(), offset_ + range.begin * itemsize(), range.size() * itemsize()});
  }

  void pack(Packer& out, ElementRange range) const override {
    pack_stored(out.put(ArrayTag::stored),
                {source_, {{spec().dtype, to_native_}, spec().shape, offset_, fortran_}});
    out.put(range.begin > 0 && !range.empty() && range.end == all().end);
  }

 private:
  [[nodiscard]] ByteRequest request_for(const Piece& piece) const {
    return {offset_ + piece.range.begin * itemsize(), {piece.out, piece.range.size() * itemsize()}};
  }

  [[nodiscard]] bool has_cheap_seeks() const {
    return !source_->sequential() && source_->latency().waiting_reads == 0;
  }

  /// Each row of a Fortran array is spread over the whole payload, so without cheap seeks that is
  /// copied into memory. The copy lasts until the thread moves on to another such array.
  [[nodiscard]] std::shared_ptr<const Source> seekable_source(const Task& task) const {
    if (has_cheap_seeks()) return source_;
    std::mutex& guard = os::fork_safe_mutex<StoredArray>();
    thread_local std::weak_ptr<std::shared_ptr<const Source>> last_used;
    {
      const std::lock_guard lock(guard);
      if (expanded_ && *expanded_) return *expanded_;
      if (const auto previous = last_used.lock()) previous->reset();
    }
    const auto memory = os::allocate(source_->size(), name());
    const std::span bytes(memory.get(), source_->size());
    source_->read_at(0, bytes, task);
    auto copy = std::make_shared<const MemorySource>(name(), bytes, memory);
    const std::lock_guard lock(guard);
    last_used = expanded_ = std::make_shared<std::shared_ptr<const Source>>(copy);
    return copy;
  }

  std::shared_ptr<const Source> source_;
  std::vector<Patch> to_native_;
  std::uint64_t offset_;
  bool fortran_;
  mutable std::shared_ptr<std::shared_ptr<const Source>> expanded_;
};

}  // namespace

Array stored_array(Stored stored) {
  const auto source = stored.source;
  try {
    return make_array<StoredArray>(std::move(stored));
  } catch (const Error& error) {
    if (!error.object().empty()) throw;
    fail_on(source->name(), "has an impossible shape: {}", error.what());
  }
}

}  // namespace shardwise
