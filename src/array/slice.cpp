#include "array/derived.hpp"
#include "base/packing.hpp"
#include "shardwise/views.hpp"

namespace shardwise {
namespace {

class Slice final : public Derived {
 public:
  Slice(const Array& array, RowRange rows)
      : Derived(spec_of_rows(array, rows.size()), array),
        rows_(rows),
        start_(rows.begin * row_elements()) {}

  void read(std::span<const Piece> pieces, const Task& task) const override {
    std::vector<Piece> moved(pieces.begin(), pieces.end());
    for (Piece& piece : moved) piece.range = in_base(piece.range);
    base().read(moved, task);
  }

  [[nodiscard]] Access access(ElementRange range) const override {
    Access access = base().access(in_base(range));
    for (ElementRange& run : access.sequential) run = {run.begin - start_, run.end - start_};
    return access;
  }

  [[nodiscard]] const std::byte* data() const override {
    const std::byte* whole = base().data();
    return whole == nullptr ? nullptr : whole + start_ * itemsize();
  }

  void locate(ElementRange range, std::vector<Extent>& extents) const override {
    base().locate(in_base(range), extents);
  }

  void find_checks(ElementRange range, std::vector<CheckedRange>& found) const override {
    base().find_checks(in_base(range), found);
  }

  void pack(Packer& out, ElementRange range) const override {
    base().pack(out.put(ArrayTag::slice, rows_), in_base(range));
  }

 private:
  [[nodiscard]] ElementRange in_base(ElementRange range) const {
    return {start_ + range.begin, start_ + range.end};
  }

  RowRange rows_;
  std::uint64_t start_;
};

}  // namespace

Array slice(const Array& array, RowRange rows) {
  if (rows.begin > rows.end || rows.end > array.spec().rows()) {
    fail_on(array.impl().name(), "has {} rows, so {}:{} is out of range.", array.spec().rows(),
            rows.begin, rows.end);
  }
  return make_array<Slice>(array, rows);
}

}  // namespace shardwise
