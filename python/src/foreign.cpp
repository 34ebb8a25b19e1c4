// An array whose elements another Python library holds: a Parquet column, an h5py dataset or a
// Zarr array. Its reads call a Python function, on whichever thread the verb uses, unless the
// library has a lock that the verb's caller may hold.

#include <algorithm>
#include <cstdint>
#include <cstring>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "array/array_impl.hpp"
#include "array/box.hpp"
#include "base/arithmetic.hpp"
#include "bindings.hpp"

namespace shardwise::python {
namespace {

/// A call into Python costs about as much as copying the gap, and then decodes whole chunks.
constexpr Latency foreign_latency{
    .read_bytes = 4 * MiB, .gap_bytes = 64 * KiB, .wants_order = true};

struct ForeignReader {
  std::string name;
  /// Takes a tuple with a slice for each axis, and whether to test checksums. Gives the bytes of
  /// those elements in C order.
  std::shared_ptr<const nb::object> read;
  /// How many rows are decoded together.
  std::uint64_t chunk_rows;
  /// The first rows of the groups that one worker should go through, and then the number of rows.
  std::vector<std::uint64_t> groups;
  bool needs_caller;
};

class Foreign final : public Array::Impl {
 public:
  /// `axes` are the positions that it has of the reader's array.
  Foreign(ArraySpec spec, std::shared_ptr<const ForeignReader> reader, std::vector<Positions> axes,
          bool verify)
      : Impl(std::move(spec)), reader_(std::move(reader)), axes_(std::move(axes)), verify_(verify) {
    auto stride = static_cast<std::int64_t>(itemsize());
    for (std::size_t i = axes_.size(); i-- > 0; stride *= static_cast<std::int64_t>(axes_[i].count))
      whole_.axes.insert(whole_.axes.begin(), {axes_[i].count, stride});
  }

  void read(std::span<const Piece> pieces, const Task& task) const override {
    for (const Piece& piece : pieces) {
      for_each_box(whole_, piece, itemsize(), [&](const Box& part) {
        task.checkpoint();
        fetch(part);
      });
    }
  }

  [[nodiscard]] std::string name() const override { return reader_->name; }

  [[nodiscard]] std::vector<ShardInfo> shards() const override { return {{name(), spec().rows()}}; }

  [[nodiscard]] Access access(ElementRange range) const override {
    Access access{.files = 1, .latency = foreign_latency};
    access.latency.needs_caller = reader_->needs_caller;
    if (axes_.empty()) return access;
    const Positions rows = axes_.front();
    const auto step = static_cast<std::uint64_t>(rows.step);
    access.batch_rows = divide_up(reader_->chunk_rows, step);
    const auto start_of = [&](std::uint64_t row) {
      return divide_up(row - std::min(row, rows.first), step) * row_elements();
    };
    for (std::size_t i = 1; i < reader_->groups.size(); ++i) {
      const ElementRange group =
          intersect(range, {start_of(reader_->groups[i - 1]), start_of(reader_->groups[i])});
      if (!group.empty()) access.sequential.push_back(group);
    }
    return access;
  }

  [[nodiscard]] std::optional<Array> narrowed(std::span<const Positions> axes) const override {
    ArraySpec narrow = spec();
    std::vector<Positions> own;
    for (std::size_t i = 0; i < axes.size(); ++i) {
      own.push_back(axes_[i].of(axes[i]));
      narrow.shape[i] = axes[i].count;
    }
    return make_array<Foreign>(std::move(narrow), reader_, std::move(own), verify_);
  }

  [[nodiscard]] std::optional<Array> relaxed(Leniency leniency) const override {
    if (!leniency.drops_checks) return std::nullopt;
    return make_array<Foreign>(spec(), reader_, axes_, false);
  }

 private:
  /// The box has the last few axes, and one position of each of the others.
  void fetch(const Box& part) const {
    const std::size_t fixed = axes_.size() - part.axes.size();
    std::uint64_t size = itemsize();
    const Gil gil;
    nb::list key;
    for (std::size_t i = 0; i < axes_.size(); ++i) {
      const auto first = static_cast<std::uint64_t>(part.in / whole_.axes[i].in_stride);
      const std::uint64_t count = i < fixed ? 1 : part.axes[i - fixed].length;
      const Positions wanted = axes_[i].of({first % axes_[i].count, count});
      key.append(nb::slice(wanted.first, wanted.at(count - 1) + 1,
                           static_cast<std::uint64_t>(wanted.step)));
      size *= count;
    }
    using Bytes = nb::ndarray<const std::uint8_t, nb::ndim<1>, nb::c_contig, nb::device::cpu>;
    const auto bytes = nb::cast<Bytes>((*reader_->read)(nb::tuple(key), verify_));
    if (bytes.size() != size)
      fail_on(name(), "gave {} bytes where {} were asked for.", bytes.size(), size);
    std::memcpy(part.out, bytes.data(), size);
  }

  std::shared_ptr<const ForeignReader> reader_;
  std::vector<Positions> axes_;
  bool verify_;
  Box whole_;
};

Array make_foreign(const nb::bytes& name, const DType& dtype, const Shape& shape, nb::object read,
                   std::uint64_t chunk_rows, std::vector<std::uint64_t> groups, bool needs_caller) {
  std::vector<Positions> axes;
  for (const std::uint64_t length : shape) axes.push_back({0, length});
  auto reader = std::make_shared<const ForeignReader>(ForeignReader{
      from_bytes(name), shared(std::move(read)), chunk_rows, std::move(groups), needs_caller});
  return make_array<Foreign>(ArraySpec{dtype, shape}, std::move(reader), std::move(axes), true);
}

}  // namespace

void bind_foreign(nb::module_& module) { module.def("foreign", make_foreign); }

}  // namespace shardwise::python
