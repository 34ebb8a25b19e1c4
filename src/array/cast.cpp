#include "simd/cast.hpp"

#include <cstring>

#include "array/array_impl.hpp"
#include "array/descr.hpp"
#include "array/packed.hpp"
#include "array/strided.hpp"
#include "base/arithmetic.hpp"
#include "base/os/memory.hpp"
#include "base/packing.hpp"
#include "base/scalars.hpp"
#include "shardwise/views.hpp"
#include "storage/runs.hpp"

namespace shardwise {
namespace {

/// For arrays that are slow to read in small parts.
constexpr std::uint64_t largest_block_bytes = 16 * MiB;

template <class T>
T value_as(Scalar type, Scalar from, const std::byte* item) {
  T value{};
  std::ignore = simd::cast(from, item, type, reinterpret_cast<std::byte*>(&value), 1);
  return value;
}

/// With the fewest digits that tell it from its neighbours.
std::string show_value(Scalar type, const std::byte* item) {
  if (const Scalar part = part_of(type); part != type) {
    const std::string imaginary = show_value(part, item + info(part).size);
    return fmt::format("({}{}{}j)", show_value(part, item), imaginary.starts_with('-') ? "" : "+",
                       imaginary);
  }
  if (info(type).letter == 'i') {
    return fmt::format("{}", value_as<std::int64_t>(Scalar::int64, type, item));
  }
  if (info(type).letter == 'u') {
    return fmt::format("{}", value_as<std::uint64_t>(Scalar::uint64, type, item));
  }
  if (type == Scalar::long_double)
    return fmt::format("{}", value_as<long double>(type, type, item));
  if (type == Scalar::float64) return fmt::format("{}", value_as<double>(type, type, item));
  return fmt::format("{}", value_as<float>(Scalar::float32, type, item));
}

class Cast final : public Derived {
 public:
  /// `rows` are the numbers that its rows have in messages.
  Cast(const Array& array, const DType& dtype, Overflow overflow, Positions rows = {})
      : Derived({dtype, array.spec().shape}, array),
        rows_(rows),
        overflow_(overflow),
        can_fail_(simd::can_overflow(from().scalar(), dtype.scalar())) {
    const Access access = base().access(all());
    // Unless the array wants more, a block stays in the L2 cache between the read and the cast.
    block_elements_ = std::clamp(access.batch_rows * row_elements(),
                                 access.latency.read_bytes / base().itemsize(),
                                 largest_block_bytes / base().itemsize());
    reach_ = access.computed ? 0 : divide_up(access.latency.gap_bytes, base().itemsize());
  }

  void read(std::span<const Piece> pieces, const Task& task) const override {
    std::vector<Piece> outputs;
    outputs.reserve(pieces.size());
    for (const auto [range, out] : pieces) {
      for (std::uint64_t at = range.begin; at < range.end; at += block_elements_) {
        outputs.push_back({{at, std::min(range.end, at + block_elements_)},
                           out + (at - range.begin) * itemsize()});
      }
    }
    const os::Scratch block(block_elements_ * base().itemsize());
    std::vector<Piece> inputs;
    std::vector<std::span<const Piece>> served;
    for (std::span<const Piece> left = outputs; !left.empty();) {
      inputs.clear();
      served.clear();
      for (std::uint64_t used = 0;
           !left.empty() && used + left[0].range.size() <= block_elements_;) {
        const auto run = first_run(left, {reach_, block_elements_ - used});
        inputs.push_back({{run.begin, run.end}, block.data() + used * base().itemsize()});
        served.push_back(run.reads);
        used += run.end - run.begin;
        left = left.subspan(run.reads.size());
      }
      task.checkpoint();
      base().read(inputs, task);
      for (std::size_t i = 0; i < inputs.size(); ++i) convert(inputs[i], served[i]);
    }
  }

  void announce(std::span<const ElementRange> ranges) const override { base().announce(ranges); }

  [[nodiscard]] Access access(ElementRange range) const override {
    Access access = base().access(range);
    access.computed = access.computed || can_fail_;
    return access;
  }

  [[nodiscard]] std::optional<Array> narrowed(std::span<const Positions> axes) const override {
    return make_array<Cast>(at_positions(base_array(), axes), spec().dtype, overflow_,
                            rows_.of(axes.front()));
  }

  [[nodiscard]] std::optional<Array> relaxed(Leniency leniency) const override {
    return make_array<Cast>(relax(base_array(), leniency), spec().dtype,
                            leniency.allows_overflow ? Overflow::allow : overflow_, rows_);
  }

  void locate(ElementRange /*range*/, std::vector<Extent>& /*extents*/) const override {
    fail_to_map(name(), fmt::format("it holds {}, and a cast to {} needs a copy", from().name(),
                                    spec().dtype.name()));
  }

  void pack(Packer& out, ElementRange range) const override {
    base().pack(out.put(ArrayTag::cast, spec().dtype, overflow_, rows_), range);
  }

 private:
  [[nodiscard]] const DType& from() const { return base().spec().dtype; }

  /// Returns how many elements come before the first that is refused.
  [[nodiscard]] std::size_t run(Overflow overflow, const std::byte* in, std::byte* out,
                                std::size_t count) const {
    const auto kernel = overflow == Overflow::allow ? simd::cast_wrapping : simd::cast_checked;
    return kernel(from().scalar(), in, spec().dtype.scalar(), out, count);
  }

  /// Fills `outputs`, which lie within `input`. No value in the gaps between them is an error.
  void convert(const Piece& input, std::span<const Piece> outputs) const {
    const auto offset = [&](const Piece& output) { return output.range.begin - input.range.begin; };
    if (outputs.size() > 1) {
      const os::Scratch whole(input.range.size() * itemsize());
      if (run(overflow_, input.out, whole.data(), input.range.size()) == input.range.size()) {
        for (const Piece& output : outputs) {
          std::memcpy(output.out, whole.data() + offset(output) * itemsize(),
                      output.range.size() * itemsize());
        }
        return;
      }
    }
    for (const Piece& output : outputs) {
      const std::byte* in = input.out + offset(output) * base().itemsize();
      const std::size_t done = run(overflow_, in, output.out, output.range.size());
      if (done < output.range.size()) {
        refuse(in + done * base().itemsize(), output.range.begin + done);
      }
    }
  }

  [[noreturn]] void refuse(const std::byte* item, std::uint64_t element) const {
    std::vector<std::byte> result(itemsize());
    const std::string advice =
        run(Overflow::allow, item, result.data(), 1) == 1
            ? fmt::format(
                  "Choose a type that can, or let it become {} with --allow-overflow "
                  "(allow_overflow=True).",
                  show_value(spec().dtype.scalar(), result.data()))
            : "NumPy has no defined result for it either. Choose a type that can hold it.";
    fail_on(name(), "has the value {} in row {}, which {} cannot hold.\n{}",
            show_value(from().scalar(), item), rows_.at(element / row_elements()),
            spec().dtype.name(), advice);
  }

  Positions rows_;
  Overflow overflow_;
  bool can_fail_;
  std::uint64_t block_elements_;
  /// A gap of fewer elements than this is read through.
  std::uint64_t reach_;
};

}  // namespace

Array cast(const Array& array, const DType& dtype, Overflow overflow) {
  const DType& from = array.spec().dtype;
  if (from == dtype) return array;
  if (!simd::can_cast(from.scalar(), dtype.scalar())) {
    const bool numeric = from.scalar() != Scalar::opaque && dtype.scalar() != Scalar::opaque;
    fail_on(array.impl().name(), "has dtype {}, which cannot be cast to {}.\n{}", from.name(),
            dtype.name(),
            is_void(from) ? "Say what its bytes are (stored_as=, --stored-as), such as bfloat16."
            : numeric     ? "That would drop the imaginary parts."
            : is_bit_type(from.name()) || is_bit_type(dtype.name())
                ? "That type is only copied and compared, by its bits."
                : "Only numeric types are cast.");
  }
  return make_array<Cast>(array, dtype, overflow);
}

Array unpack_cast(Unpacker& in) {
  const auto dtype = in.get<DType>();
  const auto overflow = in.get<Overflow>();
  const auto rows = in.get<Positions>();
  return make_array<Cast>(unpack_array(in), dtype, overflow, rows);
}

}  // namespace shardwise
