// Chunks are joined by composition. A region is cut along one axis wherever no chunk lies across
// the cut, and its parts are concatenated. Only if there is no such cut are chunks cut too.

#include <algorithm>
#include <mutex>
#include <optional>
#include <utility>

#include "array/array_impl.hpp"
#include "array/stored.hpp"
#include "base/arithmetic.hpp"
#include "base/fail.hpp"
#include "base/os/fork_safe_mutex.hpp"
#include "base/packing.hpp"
#include "base/text.hpp"
#include "formats/file_formats.hpp"
#include "formats/torch/checkpoint.hpp"
#include "shardwise/views.hpp"
#include "storage/crc_checked.hpp"

namespace shardwise::torch {
namespace {

class ChunkJoiner {
 public:
  using Chunks = std::vector<const Chunk*>;

  ChunkJoiner(const Shape& shape, std::size_t count, const std::function<Array(const Chunk&)>& open)
      : begin_(shape.size()), end_(shape), work_left_(64 * count + 4096), open_(open) {}

  /// The current region, which each of these chunks reaches into.
  Array join(Chunks chunks, std::size_t depth) {
    constexpr std::size_t most_levels = 64;
    if (depth > most_levels || work_left_ < chunks.size())
      fail("its chunks are too irregular to be joined.");
    work_left_ -= chunks.size();
    if (chunks.empty()) fail("its chunks leave a hole at {}.", format_shape(begin_));
    for (const bool may_cut_chunks : {false, true}) {
      for (std::size_t axis = 0; axis < begin_.size(); ++axis) {
        const auto cuts = may_cut_chunks ? middle_edge(chunks, axis) : clean_cuts(chunks, axis);
        if (!cuts.empty()) return join_parts(chunks, axis, cuts, depth);
      }
    }
    // No chunk has an edge inside the region, so each covers it.
    if (chunks.size() > 1) fail("its chunks overlap at {}.", format_shape(begin_));
    return region_of(*chunks.front());
  }

 private:
  [[nodiscard]] std::uint64_t low(const Chunk* chunk, std::size_t axis) const {
    return std::max(begin_[axis], chunk->corner[axis]);
  }
  [[nodiscard]] std::uint64_t high(const Chunk* chunk, std::size_t axis) const {
    return std::min(end_[axis], chunk->corner[axis] + chunk->shape[axis]);
  }

  [[nodiscard]] Shape clean_cuts(Chunks& chunks, std::size_t axis) const {
    std::ranges::sort(chunks, {}, [&](const Chunk* chunk) { return chunk->corner[axis]; });
    Shape cuts;
    std::uint64_t reach = begin_[axis];
    for (const Chunk* chunk : chunks) {
      if (low(chunk, axis) >= reach && reach > begin_[axis]) cuts.push_back(reach);
      if (low(chunk, axis) > reach) cuts.push_back(low(chunk, axis));
      reach = std::max(reach, high(chunk, axis));
    }
    if (reach < end_[axis]) cuts.push_back(reach);
    return cuts;
  }

  [[nodiscard]] Shape middle_edge(const Chunks& chunks, std::size_t axis) const {
    Shape edges;
    for (const Chunk* chunk : chunks) {
      if (low(chunk, axis) > begin_[axis]) edges.push_back(low(chunk, axis));
      if (high(chunk, axis) < end_[axis]) edges.push_back(high(chunk, axis));
    }
    std::ranges::sort(edges);
    return edges.empty() ? edges : Shape{edges[edges.size() / 2]};
  }

  Array join_parts(const Chunks& chunks, std::size_t axis, Shape cuts, std::size_t depth) {
    const std::uint64_t first = begin_[axis];
    cuts.push_back(end_[axis]);
    std::vector<Chunks> groups(cuts.size());
    for (const Chunk* chunk : chunks) {
      auto i =
          static_cast<std::size_t>(std::ranges::upper_bound(cuts, low(chunk, axis)) - cuts.begin());
      groups[i].push_back(chunk);
      while (cuts[i] < high(chunk, axis)) groups[++i].push_back(chunk);
    }
    std::vector<Array> parts;
    for (std::size_t i = 0; i < cuts.size(); ++i) {
      begin_[axis] = i == 0 ? first : cuts[i - 1];
      end_[axis] = cuts[i];
      parts.push_back(join(std::move(groups[i]), depth + 1));
    }
    begin_[axis] = first;
    return concatenate(std::move(parts), axis);
  }

  [[nodiscard]] Array region_of(const Chunk& chunk) const {
    Shape first = begin_;
    Shape size = end_;
    for (std::size_t axis = 0; axis < size.size(); ++axis) {
      first[axis] -= chunk.corner[axis];
      size[axis] -= begin_[axis];
    }
    return size == chunk.shape ? open_(chunk) : box(open_(chunk), first, size);
  }

  Shape begin_;
  Shape end_;
  std::size_t work_left_;
  const std::function<Array(const Chunk&)>& open_;
};

class LazyChunk final : public Array::Impl {
 public:
  LazyChunk(ArraySpec spec, std::shared_ptr<const Source> zip, bool verify)
      : Impl(std::move(spec)), zip_(std::move(zip)), verify_(verify) {}

  void read(std::span<const Piece> pieces, const Task& task) const override {
    opened(task).read(pieces, task);
  }

  [[nodiscard]] std::string name() const override { return zip_->name(); }
  [[nodiscard]] std::vector<ShardInfo> shards() const override { return {{name(), spec().rows()}}; }

  [[nodiscard]] Access access(ElementRange range) const override {
    // A plan is made on one thread, which must not wait for each chunk in turn.
    if (is_remote()) return {.files = 1, .latency = zip_->latency()};
    return opened({}).access(range);
  }
  [[nodiscard]] bool opens_late() const override { return true; }

  [[nodiscard]] std::optional<Array> relaxed(Leniency leniency) const override {
    if (!leniency.drops_checks) return std::nullopt;
    return make_array<LazyChunk>(spec(), zip_, false);
  }

  void locate(ElementRange range, std::vector<Extent>& extents) const override {
    opened({}).locate(range, extents);
  }

  void pack(Packer& out, ElementRange range) const override {
    if (range.empty()) {
      out.put(ArrayTag::absent, spec());
    } else {
      opened({}).pack(out, range);
    }
  }

 private:
  [[nodiscard]] bool is_remote() const { return zip_->latency().waiting_reads > 0; }

  [[nodiscard]] const Impl& opened(const Task& task) const {
    std::unique_lock lock(os::fork_safe_mutex<LazyChunk>());
    if (array_) return array_->impl();
    lock.unlock();
    Array array = open_zip(task);
    lock.lock();
    if (!array_) array_ = std::move(array);
    return array_->impl();
  }

  [[nodiscard]] Array open_zip(const Task& task) const {
    const auto ends = prefetched(zip_, ends_of_zip({0, zip_->size()}), task);
    const auto archive =
        open_torch({std::make_shared<ReadsOfTask>(ends, task), is_remote() ? ends : zip_});
    Stored stored = archive->member(find_member(*archive, name(), std::nullopt), task);
    const Layout& layout = stored.layout;
    if (layout.type.dtype != spec().dtype || layout.shape != spec().shape) {
      fail_on(name(), "is {} of shape {}, but {} says {} of shape {}.", layout.type.dtype.name(),
              format_shape(layout.shape), checkpoint_metadata, spec().dtype.name(),
              format_shape(spec().shape));
    }
    if (!verify_) stored.source = without_crc(stored.source);
    return stored_array(std::move(stored));
  }

  std::shared_ptr<const Source> zip_;
  bool verify_;
  /// Set once, under the class's fork-safe mutex.
  mutable std::optional<Array> array_;
};

}  // namespace

Array join_chunks(const CheckpointEntry& tensor, const std::function<Array(const Chunk&)>& open) {
  ChunkJoiner::Chunks chunks;
  for (const Chunk& chunk : tensor.chunks) chunks.push_back(&chunk);
  return ChunkJoiner(tensor.spec.value().shape, tensor.chunks.size(), open)
      .join(std::move(chunks), 0);
}

Array open_chunk(const std::shared_ptr<const Source>& file, const CheckpointEntry& tensor,
                 const Chunk& chunk, bool verify) {
  auto zip = std::make_shared<Window>(file, file->name() + ':' + printable(tensor.name),
                                      chunk.bytes.begin, chunk.bytes.size());
  return make_array<LazyChunk>(ArraySpec{tensor.spec.value().dtype, chunk.shape}, std::move(zip),
                               verify);
}

std::vector<ByteRange> ends_of_zip(ByteRange zip) {
  constexpr std::uint64_t end_bytes = 2 * KiB;
  if (zip.size() <= 4 * end_bytes) return {zip};
  return {{zip.begin, zip.begin + end_bytes}, {zip.end - end_bytes, zip.end}};
}

}  // namespace shardwise::torch
