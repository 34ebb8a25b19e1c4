#include "array/concatenate.hpp"

#include <algorithm>

#include "array/array_impl.hpp"
#include "base/arithmetic.hpp"
#include "base/packing.hpp"
#include "base/text.hpp"

namespace shardwise {
namespace {

ArraySpec joined_spec(const std::vector<Array>& parts) {
  const Array::Impl& first = parts.front().impl();
  const auto row_shape = [](const Array::Impl& part) {
    return std::span(part.spec().shape).subspan(1);
  };
  const auto shown = [](auto shape) { return format_shape({shape.begin(), shape.end()}); };
  std::uint64_t rows = 0;
  for (const Array& handle : parts) {
    const Array::Impl& part = handle.impl();
    if (part.spec().shape.empty()) {
      fail_on(part.name(), "has shape (): a 0-d array has no rows, so it cannot be a shard.");
    }
    if (!std::ranges::equal(row_shape(part), row_shape(first))) {
      fail_on(part.name(),
              "has rows of shape {}, but {} has {}.\nAll shards must agree after the first axis.",
              shown(row_shape(part)), first.name(), shown(row_shape(first)));
    }
    if (part.spec().dtype != first.spec().dtype) {
      fail_on(part.name(),
              "has dtype {}, but {} has {}.\nAll shards must have one type. Numeric types are cast "
              "if you give a dtype (dtype=, --dtype).",
              part.spec().dtype.name(), first.name(), first.spec().dtype.name());
    }
    rows = checked_add(rows, part.spec().rows());
  }
  ArraySpec spec = first.spec();
  spec.shape.front() = rows;
  return spec;
}

class Concatenation final : public Array::Impl {
 public:
  explicit Concatenation(std::vector<Array> parts)
      : Impl(joined_spec(parts)), parts_(std::move(parts)) {
    starts_.reserve(parts_.size() + 1);
    starts_.push_back(0);
    for (const Array& part : parts_) starts_.push_back(starts_.back() + part.impl().all().end);
  }

  void read(std::span<const Piece> pieces, const Task& task) const override {
    // All the pieces of one part go in one batch.
    std::vector<Piece> batch;
    const Impl* batch_part = nullptr;
    for (const Piece& piece : pieces) {
      for_each_part(piece.range, [&](const Impl& part, ElementRange local, std::uint64_t start) {
        if (&part != batch_part || local.begin < batch.back().range.end) {
          if (batch_part != nullptr) batch_part->read(batch, task);
          batch.clear();
          batch_part = &part;
        }
        batch.push_back(
            {local, piece.out + (start + local.begin - piece.range.begin) * itemsize()});
      });
    }
    if (batch_part != nullptr) batch_part->read(batch, task);
  }

  [[nodiscard]] std::string name() const override {
    constexpr std::string_view lead = "the array that begins with ";
    std::string first = parts_.front().impl().name();
    return first.starts_with(lead) ? first : first.insert(0, lead);
  }

  [[nodiscard]] std::vector<ShardInfo> shards() const override {
    std::vector<ShardInfo> all;
    all.reserve(parts_.size());
    for (const Array& part : parts_) {
      for (ShardInfo& shard : part.shards()) all.push_back(std::move(shard));
    }
    return all;
  }

  [[nodiscard]] Access access(ElementRange range) const override {
    Access all;
    for_each_part(range, [&](const Impl& part, ElementRange local, std::uint64_t start) {
      const Access one = part.access(local);
      for (const ElementRange run : one.sequential) {
        all.sequential.push_back({start + run.begin, start + run.end});
      }
      all.batch_rows = std::max(all.batch_rows, one.batch_rows);
      all.files += one.files;
      all.effort = std::max(all.effort, one.effort);
      all.computed = all.computed || one.computed;
      all.latency = all.latency.with(one.latency);
    });
    return all;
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
  /// The last part that starts at or before the position.
  [[nodiscard]] std::size_t part_at(std::uint64_t position) const {
    return static_cast<std::size_t>(std::ranges::upper_bound(starts_, position) - starts_.begin()) -
           1;
  }

  /// Calls `visit(part, the range within it, where the part starts)` for each that `range` touches.
  template <class Visit>
  void for_each_part(ElementRange range, const Visit& visit) const {
    for (std::size_t i = part_at(range.begin); starts_[i] < range.end; ++i) {
      const ElementRange overlap = intersect(range, {starts_[i], starts_[i + 1]});
      if (overlap.empty()) continue;
      visit(parts_[i].impl(), {overlap.begin - starts_[i], overlap.end - starts_[i]}, starts_[i]);
    }
  }

  std::vector<Array> parts_;
  std::vector<std::uint64_t> starts_;  ///< In elements, with the total at the end.
};

}  // namespace

Array concatenate(std::vector<Array> parts) {
  if (parts.size() == 1) return std::move(parts.front());
  return make_array<Concatenation>(std::move(parts));
}

}  // namespace shardwise
