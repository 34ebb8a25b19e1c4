#include <algorithm>

#include "array/array_impl.hpp"
#include "array/packed.hpp"
#include "array/read_ahead.hpp"
#include "array/scattered.hpp"
#include "base/arithmetic.hpp"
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

  /// Whether each read of a part may cost a pass over the base.
  [[nodiscard]] bool rewinds() const {
    return under_.latency.wants_order && !std::ranges::is_sorted(rows_);
  }

  void read(std::span<const Piece> pieces, const Task& task) const override {
    std::vector<Piece> wanted = in_base(pieces);
    read_scattered(base(), under_, wanted, task);
  }

  [[nodiscard]] Access access(ElementRange range) const override {
    // A stream that cannot seek is best served by sorting all the rows at once.
    if (!under_.sequential.empty())
      return {{range}, spec().rows(), under_.files, under_.computed, 1, under_.latency};
    // Eight scattered reads cost about as much as opening a file. A source that joins them itself
    // does it best if it sees many at once.
    const std::uint64_t scattered = under_.latency.gap_bytes == 0 ? 0 : spec().rows() / 8;
    const std::uint64_t files = std::min(under_.files, spec().rows()) + scattered;
    // Cold rows of one tile wait for the disk together, so a small batch is one tile a thread.
    const bool is_small_batch =
        under_.files > 1 && under_.latency == Latency() && spec().bytes() <= MiB;
    return {.batch_rows = under_.effort > 1 ? 1
                          : is_small_batch  ? spec().rows()
                                            : 0,
            .files = under_.latency == mapped_latency ? 1 : files,  // Mappings stay open.
            .computed = under_.computed,
            .effort = under_.effort,
            .latency = under_.latency};
  }

  [[nodiscard]] std::optional<Array> relaxed(Leniency leniency) const override {
    return make_array<Gather>(relax(base_array(), leniency), rows_);
  }

  void locate(ElementRange /*range*/, std::vector<Extent>& /*extents*/) const override {
    fail_on(name(),
            "cannot be mapped row by row.\nMap it whole, or a range of it, and index that.");
  }

  void find_checks(ElementRange /*range*/, std::vector<CheckedRange>& /*found*/) const override {}

  void pack(Packer& out, ElementRange range) const override {
    const std::uint64_t width = std::max<std::uint64_t>(1, row_elements());
    const std::uint64_t first = range.begin / width;
    const auto some = std::span(rows_).subspan(first, divide_up(range.end, width) - first);
    ElementRange needed;
    if (!some.empty())
      needed = {std::ranges::min(some) * width, (std::ranges::max(some) + 1) * width};
    out.put(ArrayTag::take, rows_.size(), first, std::vector(some.begin(), some.end()));
    base().pack(out, needed);
  }

 private:
  [[nodiscard]] std::vector<Piece> in_base(std::span<const Piece> pieces) const {
    std::vector<Piece> wanted;
    const std::uint64_t width = row_elements();
    if (pieces.size() == 1) wanted.reserve(pieces.front().range.size() / width + 2);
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
  const auto gather = std::make_shared<const Gather>(array, std::move(rows));
  return gather->rewinds() ? in_few_passes(Array(gather)) : Array(gather);
}

Array unpack_take(Unpacker& in) {
  const auto count = in.get<std::size_t>();
  const auto first = in.get<std::uint64_t>();
  const auto some = in.get<std::vector<std::uint64_t>>();
  // The other rows belong to other processes, and are never read here.
  std::vector<std::uint64_t> rows(count, some.empty() ? 0 : some.front());
  std::ranges::copy(some, std::span(rows).subspan(first).begin());
  return make_array<Gather>(unpack_array(in), std::move(rows));
}

}  // namespace shardwise
