#include "kernels/cast.hpp"

#include "core/arithmetic.hpp"
#include "core/descr.hpp"
#include "core/packing.hpp"
#include "core/scalars.hpp"
#include "io/network.hpp"
#include "os/memory.hpp"
#include "os/workers.hpp"
#include "shardwise/views.hpp"
#include "views/derived.hpp"

namespace shardwise {
namespace {

/// Small enough to stay in the L2 cache between being read and being converted.
constexpr std::uint64_t block_bytes = 256 * KiB;
/// For arrays that are slow to read in small parts.
constexpr std::uint64_t largest_block_bytes = 16 * MiB;

bool is_integer(const DType& dtype) {
  const char letter = info(dtype.scalar()).letter;
  return letter == 'i' || letter == 'u';
}

class Cast final : public Derived {
 public:
  Cast(const Array& array, const DType& dtype, Overflow overflow)
      : Derived({dtype, array.spec().shape}, array), overflow_(overflow) {
    const Access access = base().access(all());
    const std::uint64_t least = access.remote ? remote_read_bytes : block_bytes;
    block_elements_ = std::clamp(access.batch_rows * row_elements(), least / base().itemsize(),
                                 largest_block_bytes / base().itemsize());
  }

  void read(std::span<const Piece> pieces) const override {
    const os::Scratch block(block_elements_ * base().itemsize());
    std::vector<Piece> inputs;
    std::vector<std::byte*> outputs;
    std::uint64_t used = 0;
    const auto flush = [&] {
      os::checkpoint();
      base().read(inputs);
      for (std::size_t i = 0; i < inputs.size(); ++i) convert(inputs[i], outputs[i]);
      inputs.clear();
      outputs.clear();
      used = 0;
    };
    for (const Piece& piece : pieces) {
      for (std::uint64_t at = piece.range.begin; at < piece.range.end;) {
        const std::uint64_t count = std::min(piece.range.end - at, block_elements_ - used);
        inputs.push_back({{at, at + count}, block.data() + used * base().itemsize()});
        outputs.push_back(piece.out + (at - piece.range.begin) * itemsize());
        at += count;
        used += count;
        if (used == block_elements_) flush();
      }
    }
    if (used > 0) flush();
  }

  [[nodiscard]] Access access(ElementRange range) const override {
    Access access = base().access(range);
    access.computed = access.computed || (is_integer(spec().dtype) && !is_integer(from()));
    return access;
  }

  void locate(ElementRange /*range*/, std::vector<Extent>& /*extents*/) const override {
    fail_to_map(name(), fmt::format("it holds {}, and a cast to {} needs a copy", from().name(),
                                    spec().dtype.name()));
  }

  void pack(Packer& out, ElementRange range) const override {
    base().pack(out.put(ArrayTag::cast, spec().dtype, overflow_), range);
  }

 private:
  [[nodiscard]] const DType& from() const { return base().spec().dtype; }

  void convert(const Piece& input, std::byte* out) const {
    const std::size_t done =
        kernels::cast(from().scalar(), input.out, spec().dtype.scalar(), out, input.range.size());
    if (done == input.range.size()) return;
    double value = 0;
    std::ignore = kernels::cast(from().scalar(), input.out + done * base().itemsize(),
                                Scalar::float64, reinterpret_cast<std::byte*>(&value), 1);
    fail_on(name(), "has the value {} in row {}, which {} cannot hold.", value,
            (input.range.begin + done) / row_elements(), spec().dtype.name());
  }

  Overflow overflow_;
  std::uint64_t block_elements_;
};

}  // namespace

Array cast(const Array& array, const DType& dtype, Overflow overflow) {
  const DType& from = array.spec().dtype;
  if (from == dtype) return array;
  if (!kernels::can_cast(from.scalar(), dtype.scalar())) {
    const bool numeric = from.scalar() != Scalar::opaque && dtype.scalar() != Scalar::opaque;
    fail_on(array.impl().name(), "has dtype {}, which cannot be cast to {}.\n{}", from.name(),
            dtype.name(),
            is_void(from) ? "Say what its bytes are (stored_as=, --stored-as), such as bfloat16."
            : numeric     ? "That would drop the imaginary parts."
                          : "Only numeric types are cast.");
  }
  return make_array<Cast>(array, dtype, overflow);
}

}  // namespace shardwise
