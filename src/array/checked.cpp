#include "array/checked.hpp"

#include "array/derived.hpp"
#include "array/packed.hpp"
#include "base/arithmetic.hpp"

namespace shardwise {
namespace {

class Checked final : public Derived {
 public:
  Checked(const Array& stored, Checksums checksums, ElementRange readable)
      : Derived(stored.spec(), stored),
        check_(std::make_shared<const Check>(stored, std::move(checksums), readable)),
        step_bytes_(4 * base().access(readable).latency.read_bytes) {}

  void read(std::span<const Piece> pieces, const Task& task) const override {
    std::vector<Piece> batch;
    std::uint64_t size = 0;
    for (const auto& [range, out] : pieces) {
      for (std::uint64_t at = range.begin; at < range.end;) {
        const std::uint64_t to_next_step =
            step_bytes_ - check_->bytes_of({at, at}).end % step_bytes_;
        const ElementRange part{at, std::min(range.end, at + divide_up(to_next_step, itemsize()))};
        if (size > 0 && size + part.size() * itemsize() > step_bytes_) {
          read_and_check(batch, task);
          batch.clear();
          size = 0;
        }
        batch.push_back({part, out + (at - range.begin) * itemsize()});
        size += part.size() * itemsize();
        at = part.end;
      }
    }
    read_and_check(batch, task);
  }

  [[nodiscard]] Access access(ElementRange range) const override { return base().access(range); }

  void locate(ElementRange range, std::vector<Extent>& extents) const override {
    base().locate(range, extents);
  }

  void find_checks(ElementRange range, std::vector<CheckedRange>& found) const override {
    found.push_back({check_, range});
  }

  void pack(Packer& out, ElementRange range) const override {
    const auto [file, whole, origin, cuts, sums, digest] = check_->checksums_of(range);
    base().pack(out.put(ArrayTag::checked, file, whole, origin, cuts, sums, digest, range), range);
  }

 private:
  void read_and_check(std::span<const Piece> pieces, const Task& task) const {
    base().read(pieces, task);
    check_->account_for(pieces, task);
  }

  std::shared_ptr<const Check> check_;
  /// A long read is made in steps of this size, so that each is hashed while it is in the cache.
  std::uint64_t step_bytes_;
};

}  // namespace

Array checked(const Array& stored, Checksums checksums) {
  if (stored.spec().bytes() == 0) return stored;
  return make_array<Checked>(stored, std::move(checksums), stored.impl().all());
}

Array unpack_checked(Unpacker& in) {
  Checksums checksums{in.get<std::string>(), in.get<ArraySpec>()};
  ElementRange readable;
  in.get_into(checksums.origin, checksums.cuts, checksums.sums, checksums.digest, readable);
  return make_array<Checked>(unpack_array(in), std::move(checksums), readable);
}

}  // namespace shardwise
