// Think of the array as (rows, middle, last), where "middle" stands for all the axes between the
// first and the last. In the file the row varies fastest and in memory the last index does, so each
// middle index gives one plain 2-D transposition. A block of rows x middles x lasts, small enough
// for the cache, is read with as few calls as possible and then transposed into place.

#include "array/fortran.hpp"

#include <algorithm>
#include <vector>

#include "base/arithmetic.hpp"
#include "base/os/memory.hpp"
#include "base/os/workers.hpp"
#include "simd/transpose.hpp"

namespace shardwise {
namespace {

constexpr std::uint64_t transposed_block_bytes = MiB;
constexpr std::uint64_t column_part_bytes = 16 * KiB;
/// Copying this much costs about as much as a system call, so smaller gaps are read through.
constexpr std::uint64_t column_gap_bytes = 2 * KiB;
/// A block writes at least this much of each output row, to fill whole cache lines.
constexpr std::uint64_t row_part_bytes = 128;

using Span = Range<struct IndexTag>;

class FortranReader {
 public:
  FortranReader(const Source& source, std::uint64_t offset, const ArraySpec& spec, const Task& task)
      : source_(source),
        task_(task),
        offset_(offset),
        shape_(spec.shape),
        itemsize_(spec.dtype.itemsize()),
        rows_(shape_.front()),
        lasts_(shape_.back()),
        middles_(spec.row_elements() / lasts_) {}

  /// Reads the part `columns` of each of `rows`. With several rows, it must be the whole row.
  void read(Span rows, Span columns, std::byte* out) {
    const std::uint64_t step =
        std::max(column_part_bytes, transposed_block_bytes / (middles_ * lasts_));
    const std::uint64_t height = std::max<std::uint64_t>(1, step / itemsize_);
    for (std::uint64_t row = rows.begin; row < rows.end; row += height) {
      read_band({row, std::min(rows.end, row + height)}, columns,
                out + (row - rows.begin) * columns.size() * itemsize_);
    }
  }

 private:
  void read_band(Span rows, Span columns, std::byte* out) {
    const Span fetched =
        (rows_ - rows.size()) * itemsize_ <= column_gap_bytes ? Span{0, rows_} : rows;
    const std::uint64_t column_bytes = fetched.size() * itemsize_;
    const std::uint64_t capacity =
        std::max<std::uint64_t>(1, transposed_block_bytes / column_bytes);
    const std::uint64_t width =
        std::min({lasts_, capacity, std::max(capacity / middles_, row_part_bytes / itemsize_ + 1)});
    const std::uint64_t line = std::max<std::uint64_t>(1, row_part_bytes / itemsize_);
    const std::uint64_t last_step =
        width < lasts_ && width > line ? round_down(width, line) : width;
    const std::uint64_t middle_step = std::min(middles_, capacity / last_step);
    const os::Scratch block(last_step * middle_step * column_bytes);

    const Span wanted = middles_ == 1 ? columns : Span{0, lasts_};
    for (std::uint64_t middle = 0; middle < middles_; middle += middle_step) {
      const Span middles{middle, std::min(middles_, middle + middle_step)};
      for (std::uint64_t last = wanted.begin; last < wanted.end; last += last_step) {
        const Span lasts{last, std::min(wanted.end, last + last_step)};
        fetch(fetched, middles, lasts, block.data());
        const std::uint64_t in_stride = middles.size() * column_bytes;
        for (std::uint64_t m = middles.begin; m < middles.end; ++m) {
          const std::uint64_t first = c_order_middle(m) * lasts_ + lasts.begin;
          const Span part = intersect(Span{first, first + lasts.size()}, columns);
          if (part.empty()) continue;
          simd::transpose(
              {itemsize_, rows.size(), part.size(), in_stride, columns.size() * itemsize_},
              block.data() + (part.begin - first) * in_stride + (m - middles.begin) * column_bytes +
                  (rows.begin - fetched.begin) * itemsize_,
              out + (part.begin - columns.begin) * itemsize_);
        }
      }
    }
  }

  /// Fills `block` as [last][middle][row], merging what is adjacent in the file.
  void fetch(Span rows, Span middles, Span lasts, std::byte* block) {
    task_.checkpoint();
    requests_.clear();
    const auto add = [&](std::uint64_t column, std::uint64_t columns) {
      const std::uint64_t at = offset_ + (column * rows_ + rows.begin) * itemsize_;
      const std::uint64_t size = columns * rows.size() * itemsize_;
      requests_.push_back({at, {block, size}});
      block += size;
    };
    const bool whole_columns = rows.size() == rows_;
    if (whole_columns && middles.size() == middles_) {
      add(lasts.begin * middles_, lasts.size() * middles_);
    } else {
      const std::uint64_t run = whole_columns ? middles.size() : 1;
      for (std::uint64_t last = lasts.begin; last < lasts.end; ++last) {
        for (std::uint64_t m = middles.begin; m < middles.end; m += run)
          add(last * middles_ + m, run);
      }
    }
    source_.read(requests_, task_);
  }

  [[nodiscard]] std::uint64_t c_order_middle(std::uint64_t fortran_index) const {
    std::uint64_t index = 0;
    for (std::size_t axis = 1; axis + 1 < shape_.size(); ++axis) {
      index = index * shape_[axis] + fortran_index % shape_[axis];
      fortran_index /= shape_[axis];
    }
    return index;
  }

  const Source& source_;
  const Task& task_;
  std::uint64_t offset_;
  const Shape& shape_;
  std::uint64_t itemsize_;
  std::uint64_t rows_;
  std::uint64_t lasts_;
  std::uint64_t middles_;
  std::vector<ByteRequest> requests_;
};

}  // namespace

void read_fortran(const Source& source, std::uint64_t offset, const ArraySpec& spec,
                  const Piece& piece, const Task& task) {
  FortranReader reader(source, offset, spec, task);
  const std::uint64_t row_size = spec.row_elements();
  for (std::uint64_t at = piece.range.begin; at < piece.range.end;) {
    const std::uint64_t left = piece.range.end - at;
    const std::uint64_t row = at / row_size;
    const Span columns{at % row_size, std::min(row_size, at % row_size + left)};
    const Span rows{row, row + (columns.size() == row_size ? left / row_size : 1)};
    reader.read(rows, columns, piece.out + (at - piece.range.begin) * spec.dtype.itemsize());
    at += rows.size() * columns.size();
  }
}

std::uint64_t fortran_batch_rows(const ArraySpec& spec) {
  const std::uint64_t itemsize = std::max<std::uint64_t>(1, spec.dtype.itemsize());
  return std::min(spec.rows(), std::max<std::uint64_t>(1, column_part_bytes / itemsize));
}

}  // namespace shardwise
