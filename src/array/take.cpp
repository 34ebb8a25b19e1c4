#include <algorithm>
#include <cstring>

#include "array/derived.hpp"
#include "base/arithmetic.hpp"
#include "base/os/memory.hpp"
#include "base/os/workers.hpp"
#include "shardwise/views.hpp"

namespace shardwise {
namespace {

class Gather final : public Derived {
 public:
  Gather(const Array& array, std::vector<std::uint64_t> rows)
      : Derived(spec_of_rows(array, rows.size()), array), rows_(std::move(rows)) {
    if (rows_.empty()) return;
    const auto [lowest, highest] = std::ranges::minmax(rows_);
    under_ = base().access({lowest * row_elements(), (highest + 1) * row_elements()});
  }

  void read(std::span<const Piece> pieces, const Task& task) const override {
    std::vector<Piece> wanted = in_base(pieces);
    const auto begin = [](const Piece& piece) { return piece.range.begin; };
    if (!std::ranges::is_sorted(wanted, {}, begin)) std::ranges::sort(wanted, {}, begin);
    for (std::span rest(wanted); !rest.empty();) {
      task.checkpoint();
      rest = rest.subspan(read_batch(rest, task));
    }
  }

  [[nodiscard]] Access access(ElementRange range) const override {
    // A stream that cannot seek is best served by sorting all the rows at once.
    if (!under_.sequential.empty())
      return {{range}, spec().rows(), under_.files, under_.computed, 1, under_.latency};
    // Eight scattered reads cost about as much as opening a file. A source that joins them itself
    // does it best if it sees many at once.
    const std::uint64_t scattered = under_.latency.gap_bytes == 0 ? 0 : spec().rows() / 8;
    return {.batch_rows = under_.effort > 1 ? 1U : 0U,
            .files = std::min(under_.files, spec().rows()) + scattered,
            .computed = under_.computed,
            .effort = under_.effort,
            .latency = under_.latency};
  }

  void locate(ElementRange /*range*/, std::vector<Extent>& /*extents*/) const override {
    fail_on(name(),
            "cannot be mapped row by row.\nMap it whole, or a range of it, and index that.");
  }

  void find_checks(ElementRange /*range*/, std::vector<CheckedRange>& /*found*/) const override {}

 private:
  [[nodiscard]] std::vector<Piece> in_base(std::span<const Piece> pieces) const {
    std::vector<Piece> wanted;
    const std::uint64_t width = row_elements();
    for (const Piece& piece : pieces) {
      std::byte* out = piece.out;
      for (std::uint64_t row = piece.range.begin / width; row * width < piece.range.end; ++row) {
        const ElementRange part = intersect(piece.range, {row * width, (row + 1) * width});
        const std::uint64_t first = rows_[row] * width + (part.begin - row * width);
        if (out != piece.out && wanted.back().range.end == first) {
          wanted.back().range.end += part.size();
        } else {
          wanted.push_back({{first, first + part.size()}, out});
        }
        out += part.size() * itemsize();
      }
    }
    return wanted;
  }

  /// Serves the first few of `wanted`, which is sorted, and returns how many. A piece that stands
  /// alone is read straight into place; close or repeated ones share one read into scratch memory.
  [[nodiscard]] std::size_t read_batch(std::span<const Piece> wanted, const Task& task) const {
    const Latency& latency = under_.latency;
    const os::Scratch scratch(latency.read_bytes);
    const std::uint64_t capacity = latency.read_bytes / itemsize();
    // With a reach of 0 only repeats share a read, and with 1 also rows that touch.
    const std::uint64_t reach =
        std::min(latency.gap_bytes, under_.computed ? 1 : 1 + latency.gap_bytes / itemsize());
    const std::size_t most_reads = latency.read_bytes / 64;
    std::vector<Piece> reads;
    std::vector<std::pair<const Piece*, const std::byte*>> copies;
    std::uint64_t used = 0;
    std::size_t next = 0;
    while (next < wanted.size() && reads.size() < most_reads && used <= capacity / 2) {
      ElementRange group = wanted[next].range;
      if (!reads.empty() && group.begin < reads.back().range.end) break;
      std::size_t end = next + 1;
      for (; end < wanted.size() && wanted[end].range.begin < group.end + reach; ++end) {
        const std::uint64_t grown = std::max(group.end, wanted[end].range.end);
        if (used + (grown - group.begin) > capacity) break;
        group.end = grown;
      }
      if (end == next + 1) {
        reads.push_back(wanted[next++]);
        continue;
      }
      std::byte* shared = scratch.data() + used * itemsize();
      reads.push_back({group, shared});
      used += group.size();
      for (; next < end; ++next) {
        copies.emplace_back(&wanted[next],
                            shared + (wanted[next].range.begin - group.begin) * itemsize());
      }
    }
    base().read(reads, task);
    for (const auto& [piece, from] : copies) {
      std::memcpy(piece->out, from, piece->range.size() * itemsize());
    }
    return next;
  }

  std::vector<std::uint64_t> rows_;
  Access under_;
};

}  // namespace

Array take(const Array& array, std::vector<std::uint64_t> rows) {
  for (const std::uint64_t row : rows) {
    if (row < array.spec().rows()) continue;
    fail_on(array.impl().name(), "has {} rows, so row {} is out of range.", array.spec().rows(),
            row);
  }
  return make_array<Gather>(array, std::move(rows));
}

}  // namespace shardwise
